"""Which backend is selected."""

import dataclasses
import functools
from contextvars import ContextVar
from typing import Any

from triton.backends.nvidia.driver import CudaDriver

from tilewright import _settings
from tilewright._errors import UserError


@functools.cache
def has_gpu() -> bool:
    return bool(CudaDriver.is_active())


@dataclasses.dataclass(eq=False)
class Block:
    """One `with tilewright.backend(...)`."""

    name: str
    driver: Any
    """Triton's active one, which a program may replace for the rest of the block."""
    outer: "Block | None"
    """The one that its thread or task was in."""
    is_open: bool = True

    def __post_init__(self) -> None:
        self.unless_default = selection.unless_default(self.name)
        self.is_ours = self.name != _settings.STOCK


entered: ContextVar[Block | None] = ContextVar("tilewright_block", default=None)


def own_block() -> Block | None:
    """The innermost of this thread or task. A task may outlive the block that it was made in."""
    return _open(entered.get())


def _open(block: Block | None) -> Block | None:
    while block is not None and not block.is_open:
        block = block.outer
    return block


class Selection:
    """Each launch reads `block` and `is_ours`. They are plain attributes unless open blocks disagree."""

    def __init__(self) -> None:
        self.requested: tuple[str, str] | None = None
        """The variable and its value, as they were when Triton was imported."""
        self.open_blocks: tuple[Block, ...] = ()
        """Those of all threads, the oldest first."""
        self.block: str | None = None
        """The backend of the `with` block that applies, or None if that is also the environment's."""
        self.is_ours = False
        """Whether the selected backend is other than stock Triton."""

    def follow(self, blocks: tuple[Block, ...]) -> None:
        """Other threads may launch meanwhile, so each step leaves a state that is right for them."""
        if len({block.name for block in blocks}) > 1:
            self.open_blocks = blocks
            self.__class__ = _SelectionByContext
            return
        name = blocks[-1].name if blocks else None
        vars(self).update(block=self.unless_default(name), is_ours=self._is_ours(name))
        self.__class__ = Selection
        self.open_blocks = blocks

    def blocks_disagree(self) -> bool:
        return type(self) is not Selection

    def current(self) -> str | None:
        """The selected backend, or None if Tilewright is off."""
        if (block := self.block) is not None or self.requested is None:
            return block
        return _resolve(_settings.check_requested(*self.requested))

    def is_default(self, name: str | None) -> bool:
        return self.requested is not None and _resolve(self.requested[1]) == name

    def on_host(self) -> bool:
        return is_on_host(self.current())

    def nearest_block(self) -> Block | None:
        """For what must not raise. A launch also reads `block`, which refuses to guess."""
        return own_block() or next(reversed(self.open_blocks), None)

    def applying_name(self) -> str | None:
        """Code that is in no block follows those of others, as autograd's threads must."""
        if block := own_block():
            return block.name
        blocks = self.open_blocks
        outer = {_open(block.outer) for block in blocks}
        names = {block.name for block in blocks if block not in outer}
        if len(names) > 1:
            raise UserError(
                f"other threads or tasks have selected {' and '.join(sorted(names))}, and this one is in no "
                "block to say which it means. Launch inside `with tilewright.backend(...):`, and run a "
                "backward pass under `torch.autograd.set_multithreading_enabled(False)`"
            )
        return names.pop() if names else None

    def unless_default(self, name: str | None) -> str | None:
        return None if name is None or self.is_default(name) else name

    def _is_ours(self, name: str | None) -> bool:
        return (name or (self.requested[1] if self.requested else _settings.STOCK)) != _settings.STOCK


class _SelectionByContext(Selection):
    @property
    def block(self) -> str | None:  # type: ignore[override]
        if (block := entered.get()) and block.is_open:
            return block.unless_default
        return self.unless_default(self.applying_name())

    @property
    def is_ours(self) -> bool:  # type: ignore[override]
        if (block := entered.get()) is None or not block.is_open:
            block = self.nearest_block()
        return block.is_ours if block else self._is_ours(None)


def is_on_host(name: str | None) -> bool:
    """Whether Triton should see no GPU. Without one, `native` and `triton` can still compile."""
    return name is not None and (name in _settings.HOST_BACKENDS or not has_gpu())


def _resolve(value: str) -> str:
    if value != _settings.AUTOMATIC:
        return value
    return "native" if has_gpu() else "cpu"


selection = Selection()
