"""Our launch options, and what becomes of Triton's."""

import dataclasses
import re
from typing import TYPE_CHECKING, Any, NoReturn

from triton import knobs
from triton.backends.nvidia.compiler import CUDAOptions

from tilewright import _settings
from tilewright._build_id import build_id
from tilewright._errors import UnsupportedError, UserError
from tilewright._plugin import libdevice
from tilewright._plugin.selection import selection
from tilewright._techniques import TECHNIQUES, Techniques

if TYPE_CHECKING:
    from tilewright import _C


@dataclasses.dataclass(frozen=True)
class Options(Techniques, CUDAOptions):
    tw_backend: str = "native"
    tw_occupancy: int | None = None
    tw_approx: bool = False
    tw_ftz: bool = False
    occupancy: None = None
    """Lets Triton accept the Tile IR bridge's name for tw_occupancy."""
    tw_denied: str = ""
    """Set by the launcher: the assumptions that this variant may not make, joined by commas."""
    tw_auto: bool = False
    """Set for the backend "auto": this kernel is its first candidate, and its launcher tries the others."""
    tw_trial: bool = False
    """Set for those other candidates, which get no trials of their own."""

    @classmethod
    def extend(cls, stock: CUDAOptions, given: dict[str, Any], default_backend: str | None) -> "Options":
        techniques: dict[str, Any] = {f"tw_{name}": given.get(f"tw_{name}") for name in TECHNIQUES}
        for name, value in techniques.items():
            if value is not None and not isinstance(value, bool):
                raise UserError(f"{name} must be None, False or True, not {value!r}")
        backend = default_backend if given.get("tw_backend") is None else given["tw_backend"]
        is_auto = backend == _settings.AUTO or bool(given.get("tw_auto"))
        if backend == _settings.AUTO:
            backend = "cpu" if selection.on_host() else "native"
        if backend == "tileir" or is_auto:
            from tilewright._plugin import tileir

            techniques |= tileir.parse_options(given)
        return cls(
            **stock.__dict__,
            **techniques,
            tw_backend=_settings.check_backend(backend, "tw_backend"),
            tw_denied=given.get("tw_denied", ""),
            tw_auto=is_auto,
            tw_trial=bool(given.get("tw_trial")),
        )

    @classmethod
    def of(cls, metadata: Any) -> "Options":
        """Those that a kernel of ours was compiled with."""

        def unlisted(value: Any) -> Any:
            return tuple(map(unlisted, value)) if isinstance(value, list) else value

        fields = {field.name: unlisted(getattr(metadata, field.name)) for field in dataclasses.fields(cls)}
        return cls(**fields | {"num_warps": getattr(metadata, "tw_requested_warps", metadata.num_warps)})

    @property
    def requested(self) -> str:
        return _settings.AUTO if self.tw_auto else self.tw_backend

    @property
    def sm(self) -> int:
        return int(self.arch.removeprefix("sm"))

    def hash(self) -> str:
        parts = [super().hash(), build_id(), _settings.fallback(), knobs.compilation.disable_line_info]
        if self.tw_backend == "native" or (self.tw_backend == "sim" and _settings.simulate_ptx()):
            from tilewright._nvrtc import nvrtc

            parts.append(nvrtc().version)
        elif self.tw_backend == "tileir":
            from tilewright._plugin import tileir

            parts.append(tileir.cache_key())
        return "-".join(map(str, parts))

    def native(self) -> "_C.NativeOptions":
        from tilewright import _C

        native = _C.NativeOptions()
        native.sm = self.sm
        native.num_warps = self.num_warps
        native.num_stages = self.num_stages
        native.max_registers = self.maxnreg or 0
        native.cooperative = bool(self.launch_cooperative_grid)
        native.line_info = not knobs.compilation.disable_line_info
        native.flush = bool(self.enable_reflect_ftz)
        native.denied = set(filter(None, self.tw_denied.split(",")))
        for name in TECHNIQUES:
            setattr(native, name, getattr(self, f"tw_{name}"))
        return native

    def reason_for_stock(self) -> str | None:
        """Why only stock Triton could compile a kernel with these options, whatever its code."""
        if foreign := [name for name, _ in self.extern_libs if name != "libdevice"]:
            return f"it links the bitcode library {foreign[0]} (extern_libs)"
        if not libdevice.is_nvidias(file := dict(self.extern_libs)["libdevice"]):
            return f"it links a libdevice of its own, {file} (extern_libs or TRITON_LIBDEVICE_PATH)"
        if self.instrumentation_mode:
            return f"it is instrumented (instrumentation_mode={self.instrumentation_mode!r})"
        return None

    def refuse_what_we_cannot_honour(self) -> None:
        # The CPU executor has no blocks and no PTX, so options that only shape those cannot matter to it.
        emits_cuda = self.tw_backend not in ("cpu", "tileir")
        refusals = (
            ("warp_size", self.warp_size != 32, "a warp has 32 threads"),
            ("backend_name", self.backend_name != "cuda", "it follows Triton's CUDA semantics"),
            ("ir_override", not (self.ir_override or ".ttir").endswith(".ttir"), "it reads only .ttir"),
            ("ptx_version", emits_cuda and self.ptx_version is not None, "NVRTC chooses the version"),
            ("clc", emits_cuda and getattr(self, "clc", False), "it has its own way (tw_persistent)"),
            (
                "min_shared_mem",
                emits_cuda and bool(vars(self).get("min_shared_mem")),
                "it sizes blocks itself",
            ),
        )
        for name, refused, reason in refusals:
            if refused:
                self._refuse(name, reason)

    def refuse_if_clusters_show(self, ir: str) -> None:
        """We form clusters ourselves, and ignore num_ctas. Only inline PTX could tell."""
        if self.num_ctas != 1 and re.search(r'_asm .*code = "[^"]*(ctaid|cluster)', ir):
            self._refuse("num_ctas", "the kernel's inline PTX depends on how blocks form clusters")

    def _refuse(self, name: str, reason: str) -> NoReturn:
        option = f"{name}={getattr(self, name)!r}"
        raise UnsupportedError(f"the {self.tw_backend} backend does not support {option}: {reason}")
