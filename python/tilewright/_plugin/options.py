"""Our launch options, and what becomes of Triton's."""

import dataclasses
from typing import TYPE_CHECKING, Any, NoReturn

from triton import knobs
from triton.backends.nvidia.compiler import CUDAOptions

from tilewright import _settings
from tilewright._build_id import build_id, toolchain_id
from tilewright._errors import UnsupportedError, UserError
from tilewright._plugin import libdevice, option_rules, stock_abi, untested_gpus
from tilewright._plugin.option_names import SWITCHES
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
    tw_stock_abi: bool = False
    occupancy: None = None
    """This and the next five are the Tile IR bridge's. Triton refuses a name that is no field."""
    opt_level: int | None = None
    tileir_tileiras_path: str | None = None
    matrix_instr_nonkdim: None = None
    enable_autogen_alias_mem_token: None = None
    cluster_dims: tuple[int, int, int] = (1, 1, 1)
    tw_stock_block: bool = False
    """Set for a launcher that also takes the block's size and the symbol from the source."""
    tw_open: str | None = None
    """Set under TILEWRIGHT_OPTIONS: the options that its rules may still fill in, joined by commas."""
    tw_denied: str = ""
    """Set by the launcher: the assumptions that this variant may not make, joined by commas."""
    tw_auto: bool = False
    """Set for the backend "auto": this kernel is its first candidate, and its launcher tries the others."""
    tw_trial: bool = False
    """Set for those other candidates, which get no trials of their own."""

    @classmethod
    def extend(cls, stock: CUDAOptions, given: dict[str, Any], default_backend: str | None) -> "Options":
        given = option_rules.apply(given)
        for name in SWITCHES:
            if given.get(name) is not None and not isinstance(given[name], bool):
                raise UserError(f"{name} must be None, False or True, not {given[name]!r}")
        fields: dict[str, Any] = {f"tw_{name}": given.get(f"tw_{name}") for name in TECHNIQUES}
        fields |= {name: bool(given.get(name)) for name in ("tw_stock_abi", "tw_stock_block", "tw_trial")}
        backend = default_backend if given.get("tw_backend") is None else given["tw_backend"]
        is_auto = backend == _settings.AUTO or bool(given.get("tw_auto"))
        if backend == _settings.AUTO:
            backend = "cpu" if selection.on_host() and not fields["tw_stock_block"] else "native"
        # A rule may yet send the kernel to tileir, when its name is known.
        if backend == "tileir" or is_auto or given.get("tw_open"):
            from tilewright._plugin import tile_options

            fields |= tile_options.parse(given)
        return cls(
            **stock.__dict__,
            **fields,
            tw_backend=_settings.check_backend(backend, "tw_backend"),
            tw_denied=given.get("tw_denied", ""),
            tw_auto=is_auto and not fields["tw_stock_abi"],  # Only our launcher holds trials.
            tw_open=given.get("tw_open"),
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
        parts = [super().hash(), build_id(), self.may_fall_back(), knobs.compilation.disable_line_info]
        if self.tw_backend in ("native", "sim"):
            parts += [_settings.plan_for(), self.why_untested()]
        if self.tw_backend == "tileir":
            from tilewright._plugin import tile_options

            parts.append(tile_options.cache_key(self.tileir_tileiras_path))
        return "-".join(map(str, [*parts, toolchain_id(self.tw_backend)]))

    def why_untested(self) -> str | None:
        return untested_gpus.why_untested(self.sm) if self.tw_backend == "native" else None

    def may_fall_back(self) -> bool:
        return _settings.fallback(self.tw_backend)

    def native(self) -> "_C.NativeOptions":
        from tilewright import _C

        native = _C.NativeOptions()
        native.sm = _settings.plan_for() or self.sm
        if not _C.target_of(self.sm).can_run(_C.target_of(native.sm)):
            raise UserError(f"TILEWRIGHT_PLAN_FOR: sm_{self.sm} lacks something that sm_{native.sm} has")
        native.num_warps = self.num_warps
        native.num_stages = self.num_stages
        native.max_registers = self.maxnreg or 0
        native.cooperative = bool(self.launch_cooperative_grid) or self.tw_stock_block  # Both keep num_warps.
        native.line_info = not knobs.compilation.disable_line_info
        native.flush = bool(self.enable_reflect_ftz)
        denied = stock_abi.ALL_ASSUMPTIONS if self.tw_stock_abi else self.tw_denied
        native.denied = set(filter(None, denied.split(",")))
        for name in TECHNIQUES:
            setattr(native, name, getattr(self, f"tw_{name}"))
        if self.why_untested():  # Merging programs could make a small dot large.
            native.wgmma = False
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
            (
                "backend_name",
                self.backend_name not in ("cuda", "tileir"),
                "it follows Triton's CUDA semantics",
            ),
            ("ir_override", not (self.ir_override or ".ttir").endswith(".ttir"), "it reads only .ttir"),
            ("ptx_version", emits_cuda and self.ptx_version is not None, "NVRTC chooses the version"),
            ("clc", emits_cuda and getattr(self, "clc", False), "it has its own way (tw_launch_control)"),
            (
                "min_shared_mem",
                emits_cuda and bool(vars(self).get("min_shared_mem")),
                "it sizes blocks itself",
            ),
            (
                "tw_stock_abi",
                self.tw_stock_abi and self.tw_backend == "tileir",
                "Tile code needs a launch that AOTInductor, cpp_wrapper and triton.tools.compile do not make",
            ),
            *(
                (
                    name,
                    emits_cuda and self.tw_stock_abi and getattr(self, name),
                    "it needs Tilewright's launcher",
                )
                for name in stock_abi.NEEDS_THE_HOST
            ),
        )
        for name, refused, reason in refusals:
            if refused:
                self._refuse(name, reason)

    def refuse_if_clusters_show(self, ir: str) -> None:
        """We form clusters ourselves, and ignore num_ctas. Only inline PTX could tell."""
        from tilewright import _C

        if self.num_ctas != 1 and _C.sees_clusters(ir, "<tile IR>"):
            self._refuse("num_ctas", "the kernel's inline PTX depends on how blocks form clusters")

    def _refuse(self, name: str, reason: str) -> NoReturn:
        option = f"{name}={getattr(self, name)!r}"
        raise UnsupportedError(f"the {self.tw_backend} backend does not support {option}: {reason}")
