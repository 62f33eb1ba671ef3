"""Which backend is selected."""

import functools

from triton.backends.nvidia.driver import CudaDriver

from tilewright import _settings


@functools.cache
def has_gpu() -> bool:
    return bool(CudaDriver.is_active())


class Selection:
    """One for the process, not for each thread: autograd launches kernels from threads of its own."""

    def __init__(self) -> None:
        self.requested: tuple[str, str] | None = None
        """The variable and its value, as they were when Triton was imported."""
        self.block: str | None = None
        """The backend of the innermost `with` block, or None if that is also the environment's."""
        self.is_ours = False
        """Whether the selected backend is other than stock Triton. Each launch reads it."""

    def choose(self, block: str | None) -> None:
        self.block = block
        self.is_ours = (
            block or (self.requested[1] if self.requested else _settings.STOCK)
        ) != _settings.STOCK

    def current(self) -> str | None:
        """The selected backend, or None if Tilewright is off."""
        if self.block is not None or self.requested is None:
            return self.block
        return _resolve(_settings.check_requested(*self.requested))

    def is_default(self, name: str) -> bool:
        return self.requested is not None and _resolve(self.requested[1]) == name

    def on_host(self) -> bool:
        """Whether Triton should see no GPU. Without one, `native` and `triton` can still compile."""
        name = self.current()
        return name is not None and (name in _settings.HOST_BACKENDS or not has_gpu())


def _resolve(value: str) -> str:
    if value != _settings.AUTOMATIC:
        return value
    return "native" if has_gpu() else "cpu"


selection = Selection()
