"""Compiles a case. It skips Triton's caches, which would cost more than all the rest."""

import dataclasses
import functools
import linecache
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton._C.libtriton import ir as mlir
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource

from tilewright import _C, _settings, _ttir
from tilewright._errors import UserError
from tilewright._fuzz.case import ELEMENTS, Case, Pointer
from tilewright._techniques import OWN_TILES

FILE = "<fuzz>"
_FITS = "registers suffice"
"""Denied like an assumption, it selects the frugal plan, as a spill would in any one variant."""


@dataclasses.dataclass
class _Tensor:
    """As much of a tensor as the launcher asks for."""

    address: int
    size: int = 0
    storage: "_Tensor | None" = None

    def data_ptr(self) -> int:
        return self.address

    def nbytes(self) -> int:
        return self.size

    def untyped_storage(self) -> "_Tensor | None":
        return self.storage


def arguments_of(case: Case, address: int) -> list[Any]:
    """For a memory that starts at `address`."""
    spans = case.spans()

    def tensor(pointer: Pointer) -> _Tensor:
        span, element = spans[pointer.storage], ELEMENTS[case.storages[pointer.storage].dtype]
        storage = _Tensor(address + span.start, span.stop - span.start)
        return _Tensor(storage.address + pointer.offset * element.bytes, storage=storage)

    return [tensor(x) if isinstance(x, Pointer) else x for x in case.arguments.values()]


class Variant(NamedTuple):
    program: _C.NativeProgram
    denied: frozenset[str]


def retilings(remarks: Iterable[Mapping[str, Any]]) -> list[str]:
    """The transformations that a variant's remarks tell of."""
    verbs = {remark["text"].split()[0] for remark in remarks if remark["topic"] == "tiles"}
    signs = {
        "merging": {"merges"},
        "splitting": {"splits"},
        "jamming": {"jams", "takes"},
        "transposing": {"computes"},
    }
    return [name for name, words in signs.items() if words & verbs]


def optimizations(plan: Mapping[str, Any], ir: str, is_later_variant: bool) -> list[str]:
    """Those that a compiled variant makes use of, from its plan and its last IR."""
    words = set(re.findall(r"\w+", ir))
    signs = {
        "raising": "make_view" in words or bool(plan["tensor_maps"]),
        "floating views": "floats" in words,
        "general copies": "write_at" in words,
        "awaited stores": "signals" in words,
        "roles": "role" in words,
        "persistence": plan["persistent"],
        "written maps": "built" in words,
        "multicast": "paired" in words,
        "pairs": "shared_by_pair" in words,
        "deferred stores": "defer_store" in words,
        "ping-pong": "take_turn" in words,
        "rotation": "peeled" in words,
        "prefetching without roles": "local" in words,
        "copiers": "copiers" in words,
        "an epilogue role": "epilogue" in words,
        "a transforming role": "transformers" in words,
        "an issuer": "issuer" in words,
        "operands for an issuer": "for_issuer" in words,
        "a correction role": "correction" in words,
        "launch control": plan["takes_over"],
        "chunks": "chunks" in words,
        "loading ahead": "batched" in words,
        "constant offsets": "unwrapped" in words,
        "a later variant": is_later_variant,
    }
    return [name for name, shows in signs.items() if shows]


class Compilation:
    """One specialization of the kernel, which serves the case and all of its twins."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.launches = [case, *map(case.launched_as, case.twins)]
        self.options = dict(case.options)
        self.signature = {
            name: f"*{ELEMENTS[case.dtype_of(name)].in_signature}"
            if isinstance(x, Pointer)
            else ("fp32" if isinstance(x, float) else "i32")
            for name, x in case.arguments.items()
        }
        self.backend = CUDABackend(GPUTarget("cuda", 90, 32))
        self.stock_options = self.backend.parse_options({**case.options, "sanitize_overflow": False})
        self._compiled: dict[frozenset[str], Variant] = {}

    @functools.cached_property
    def module(self) -> Any:
        source = self.case.source
        linecache.cache[FILE] = (len(source), None, source.splitlines(keepends=True), FILE)
        names: dict[str, Any] = {"tl": tl, "__name__": "fuzz"}
        exec(compile(source, FILE, "exec"), names)
        launches = [arguments_of(launch, 0) for launch in self.launches]
        attributes = {
            (number,): [["tt.divisibility", 16]]
            for number, (name, kind) in enumerate(self.signature.items())
            if name not in self.case.unspecialized
            and kind != "fp32"
            and all(getattr(x[number], "address", x[number]) % 16 == 0 for x in launches)
        }
        context = mlir.context()
        mlir.load_dialects(context)
        self.backend.load_dialects(context)
        module = ASTSource(triton.jit(names["kernel"]), self.signature, attrs=attributes).make_ir(
            self.backend.target,
            self.stock_options,
            self.backend.get_codegen_implementation(self.stock_options),
            self.backend.get_module_map(),
            context,
        )
        return _ttir.clean_up(module)

    @property
    def ttir(self) -> str:
        return _ttir.generic_text(self.module)

    @functools.cached_property
    def unoptimized(self) -> str:
        return _C.read_ttir(self.ttir, "<TTIR>")

    @functools.cached_property
    def prepared(self) -> str:
        return _C.prepare(self.unoptimized, FILE)

    def native_options(self, denied: frozenset[str]) -> _C.NativeOptions:
        options = _C.NativeOptions()
        options.denied, options.fuse = set(denied - {_FITS}), False  # It is prepared.
        options.sm = _settings.target()
        for name, value in self.options.items():
            setattr(options, name.removeprefix("tw_"), value)
        options.frugal |= _FITS in denied
        return options

    def _compile(self, denied: frozenset[str]) -> Variant:
        if denied not in self._compiled:
            program = _C.compile_native(self.prepared, FILE, self.native_options(denied))
            self._compiled[denied] = Variant(program, denied)
        return self._compiled[denied]

    def retiled(self, denied: frozenset[str]) -> _C.NativeProgram:
        return _C.retile(self.prepared, FILE, self.native_options(denied))

    def asking_for(self, tiling: tuple[str, ...] | None) -> frozenset[str]:
        """What to deny, to get those of the steps that apply."""
        if tiling is None:
            return frozenset()
        name = OWN_TILES
        for step in tiling:
            if self.retiled(frozenset([f"{name}:{step}"])).plan["grid"]:
                name += f":{step}"
        return frozenset([name])

    def _choose(self, launch: Case) -> Variant:
        """The first whose guards hold. Memory is aligned alike everywhere, so one serves all executors."""
        denied = self.asking_for(launch.tiling)
        first = self._compile(denied).program
        assumed = sorted({guard["assumption"] for guard in first.plan["guards"] if not guard["selects"]})
        assumed += [_FITS] * first.has_frugal_plan
        denied |= frozenset(name for bit, name in enumerate(assumed) if launch.denies >> bit & 1)
        while True:
            variant = self._compile(denied)
            check = _C.GuardCheck(variant.program.plan, list(self.signature.values()))
            if not (failed := check.failed(launch.grid, tuple(arguments_of(launch, 1 << 40)))):
                return variant
            denied |= {guard["assumption"] for guard in failed}

    @functools.cached_property
    def variants(self) -> list[Variant]:
        """For each launch. A technique that cannot be forced on one of them is left to the planner in all."""
        while True:
            try:
                return [self._choose(launch) for launch in self.launches]
            except UserError as error:
                if not (unmet := re.search(r"(tw_\w+)=True cannot be met", str(error))):
                    raise
                del self.options[unmet[1]]
                self._compiled.clear()
