"""Runs a case everywhere, and compares each result with that of the CPU executor on unoptimized IR."""

import dataclasses
import functools
import linecache
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from unittest import mock

import triton
import triton.language as tl
from triton._C.libtriton import ir as mlir
from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import CUDABackend
from triton.backends.nvidia.driver import CudaUtils
from triton.compiler import ASTSource
from triton.runtime.errors import OutOfResources

from tilewright import _C, _ttir
from tilewright._errors import UnsupportedError, UserError
from tilewright._fuzz.case import ELEMENTS, Bytes, Case, Pointer, aligned_copy
from tilewright._nvrtc import nvrtc

ON_HOST = ("cpu", "passes", "tileir", "sim")
ON_GPU = ("native", "stock")
REFERENCE = "reference"

_cuda = functools.cache(CudaUtils)
_FILE = "<fuzz>"
_MOST_SHARED_BYTES = 227 * 1024
_FIRST_SCHEDULED_PASS = "stage-operands"
_SCHEDULES = ((0, 1), (1, 2), (2, 3))
"""The simulator's seeds, each with its number of SMs."""


@dataclasses.dataclass(frozen=True)
class Failure:
    executor: str
    kind: str
    """"wrong", "crash", "hang", or the name of an exception."""
    message: str


@dataclasses.dataclass
class Outcome:
    ran: list[str] = dataclasses.field(default_factory=list)
    reached: list[str] = dataclasses.field(default_factory=list)
    """What the variant that the guards chose makes use of."""
    refused: dict[str, str] = dataclasses.field(default_factory=dict)
    failures: list[Failure] = dataclasses.field(default_factory=list)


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


class _Binary(NamedTuple):
    cubin: bytes
    plan: dict[str, Any]
    scratch_bytes: int | None = None
    """Stock's kernels take two more pointers, the first to this much memory for each program."""


class _Launcher(_C.Launcher):
    """Chooses variants by their guards, as for a user's kernel."""

    def __init__(
        self, signature: Sequence[str], ordinal: int, load: Callable[[set[str]], _C.Variant]
    ) -> None:
        super().__init__(signature, ordinal)
        self._load = load

    def load_variant(self, denied: str, _function: object) -> _C.Variant:
        return self._load(set(filter(None, denied.split(","))))


class _Run:
    """One case. It skips Triton's caches and launch path, which would cost more than all the rest."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.initial = case.memory()
        self.options = dict(case.options)
        self.signature = {
            name: f"*{ELEMENTS[case.storages[x.storage].dtype].in_signature}"
            if isinstance(x, Pointer)
            else "i32"
            for name, x in case.arguments.items()
        }
        self.backend = CUDABackend(GPUTarget("cuda", 90, 32))
        self.stock_options = self.backend.parse_options({**case.options, "sanitize_overflow": False})

    def arguments(self, address: int) -> list[Any]:
        spans = self.case.spans()

        def tensor(pointer: Pointer) -> _Tensor:
            span, element = spans[pointer.storage], ELEMENTS[self.case.storages[pointer.storage].dtype]
            storage = _Tensor(address + span.start, span.stop - span.start)
            return _Tensor(storage.address + pointer.offset * element.bytes, storage=storage)

        return [tensor(x) if isinstance(x, Pointer) else x for x in self.case.arguments.values()]

    @functools.cached_property
    def module(self) -> Any:
        source = self.case.source
        linecache.cache[_FILE] = (len(source), None, source.splitlines(keepends=True), _FILE)
        names: dict[str, Any] = {"tl": tl, "__name__": "fuzz"}
        exec(compile(source, _FILE, "exec"), names)
        attributes = {
            (number,): [["tt.divisibility", 16]]
            for number, (name, x) in enumerate(zip(self.signature, self.arguments(0), strict=True))
            if name not in self.case.unspecialized and getattr(x, "address", x) % 16 == 0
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

    @functools.cached_property
    def unoptimized(self) -> str:
        return _C.read_ttir(_ttir.generic_text(self.module), "<TTIR>")

    @functools.cached_property
    def prepared(self) -> str:
        return _C.prepare(self.unoptimized, _FILE)

    def on_host(self, load: Callable[[set[str]], _C.Variant]) -> Bytes:
        memory = aligned_copy(self.initial)
        launcher = _Launcher(list(self.signature.values()), -1, load)
        launcher(*self.case.grid, *[None] * 6, *self.arguments(memory.ctypes.data))
        return memory

    def on_gpu(self, binary: _Binary) -> Bytes:
        import torch

        cubin, plan, scratch_bytes = binary
        memory = torch.from_numpy(self.initial).cuda()
        arguments, signature = self.arguments(memory.data_ptr()), list(self.signature.values())
        if scratch_bytes is not None:
            x, y, z = self.case.grid
            scratch = memory.new_empty(x * y * z * scratch_bytes)
            arguments, signature = [*arguments, scratch.data_ptr(), 0], [*signature, "*i8", "*i8"]
            plan["parameters"] = ["ptr" if kind.startswith("*") else kind for kind in signature]
        function = _cuda().load_binary(plan["entry"], cubin, plan["shared_bytes"], 0)[1]
        launcher = _Launcher(signature, 0, lambda _: _C.Variant.on_gpu(function, 0, plan))
        launcher(*self.case.grid, torch.cuda.current_stream().cuda_stream, *[None] * 5, *arguments)
        result: Bytes = memory.cpu().numpy()
        return result

    def _compile(self, denied: set[str]) -> tuple[_C.NativeProgram, _C.NativeOptions]:
        """A technique that cannot be forced on this kernel is left to the planner."""
        while True:
            options = _C.NativeOptions()
            options.denied = denied
            for name, value in self.options.items():
                setattr(options, name.removeprefix("tw_"), value)
            try:
                return _C.compile_native(self.prepared, _FILE, options), options
            except UserError as error:
                if not (unmet := re.search(r"(tw_\w+)=True cannot be met", str(error))):
                    raise
                del self.options[unmet[1]]

    @functools.cached_property
    def variant(self) -> tuple[_C.NativeProgram, _C.NativeOptions]:
        """The first whose guards hold. Memory is aligned alike everywhere, so one serves all executors."""
        denied: set[str] = set()
        arguments = tuple(self.arguments(self.initial.ctypes.data))
        while True:
            program, options = self._compile(denied)
            check = _C.GuardCheck(program.plan, list(self.signature.values()))
            if not (failed := check.failed(self.case.grid, arguments)):
                return program, options
            denied = denied | {guard["assumption"] for guard in failed}

    def reached(self) -> list[str]:
        program, options = self.variant
        plan, words = program.plan, set(re.findall(r"\w+", program.ir))
        signs = {
            "raising": bool(plan["tensor_maps"]),
            "roles": "role" in words,
            "persistence": plan["persistent"],
            "multicast": plan["cluster"] > 1,
            "deferred stores": "defer_store" in words,
            "ping-pong": "take_turn" in words,
            "rotation": "skip" in words,
            "prefetching without roles": "local" in words,
            "copiers": "writers" in words,
            "chunks": "chunks" in words,
            "a later variant": bool(options.denied),
        }
        return [name for name, shows in signs.items() if shows]

    # Each executor gives the memory that each of its launches leaves.

    def reference(self) -> list[Bytes]:
        return [self.on_host(lambda _: _C.Variant.on_cpu(self.unoptimized))]

    def cpu(self) -> list[Bytes]:
        return [self.on_host(lambda _: _C.Variant.on_cpu(self.prepared))]

    def passes(self) -> list[Bytes]:
        program, options = self.variant
        # The variant may be a second plan, which has no guards for what the first assumes.
        guarded = {guard["assumption"] for guard in program.plan["guards"]}
        views = {f"view{n}" for n in range(len(re.findall(r"\b(load|store) ", self.prepared)))}
        plainer = _C.NativeOptions()
        for name in (
            "sm",
            "num_warps",
            "num_stages",
            "frugal",
            *(x[3:] for x in self.options if x[:3] == "tw_"),
        ):
            setattr(plainer, name, getattr(options, name))
        plainer.denied = options.denied | (views - guarded)
        names = _C.pass_names()
        ir = _C.run_passes(self.prepared, _FILE, [names[names.index(_FIRST_SCHEDULED_PASS) - 1]], plainer)
        return [self.on_host(lambda _: _C.Variant.on_cpu(ir))]

    def tileir(self) -> list[Bytes]:
        def load(denied: set[str]) -> _C.Variant:
            options = _C.TileOptions()
            options.num_warps, options.num_stages = self.options["num_warps"], self.options["num_stages"]
            options.denied = denied
            program = _C.compile_tile(self.prepared, _FILE, options)
            seed = len(self.case.source)
            ir = _C.read_bytecode(program.bytecode, _FILE, checked=True, poison_padding=True, seed=seed)
            return _C.Variant.on_cpu_with_guards(ir, program.plan)

        return [self.on_host(load)]

    def sim(self) -> list[Bytes]:
        program, _ = self.variant
        library = _C.build_for_simulator(program.cuda, program.plan["entry"])
        variant = _C.Variant.in_simulator(library, program.plan)
        results = []
        for seed, sms in _SCHEDULES:
            with mock.patch.dict(os.environ, TILEWRIGHT_SIM_SEED=str(seed), TILEWRIGHT_SIM_SMS=str(sms)):
                results.append(self.on_host(lambda _: variant))
        return results

    def native(self) -> list[Bytes]:
        return [self.on_gpu(self.native_binary) for _ in range(2)]

    def stock(self) -> list[Bytes]:
        return [self.on_gpu(self.stock_binary)]

    @functools.cached_property
    def native_binary(self) -> _Binary:
        program, _ = self.variant
        assembly = nvrtc().assemble(
            program.cuda, "kernel.cu", sm=90, line_info=False, entry_registers=program.entry_registers
        )
        return _Binary(assembly.cubin, program.plan)

    @functools.cached_property
    def stock_binary(self) -> _Binary:
        if not self.case.portable:
            raise UnsupportedError("it does not order a program's accesses")
        stages: dict[str, Any] = {}
        self.backend.add_stages(stages, self.stock_options, Language.TRITON)
        product, metadata = self.module, dict(self.stock_options.__dict__)
        for stage in stages.values():
            product = stage(product, metadata)
        if metadata["shared"] > _MOST_SHARED_BYTES:
            raise UnsupportedError("it runs out of shared memory")
        plan = {
            "entry": metadata["name"],
            "threads": 32 * metadata["num_warps"],
            "shared_bytes": metadata["shared"],
        }
        return _Binary(product, plan, metadata["global_scratch_size"])


def run(
    case: Case, executors: Sequence[str], announce: Callable[[str, Outcome], None] | None = None
) -> Outcome:
    """`announce` hears of each executor before it starts, in case it never returns."""
    run, outcome = _Run(case), Outcome()
    wanted = None
    for name in (REFERENCE, *executors):
        if announce:
            announce(name, outcome)
        try:
            results = getattr(run, name)()
        except (UnsupportedError, OutOfResources) as refusal:
            outcome.refused[name] = str(refusal)
        except Exception as error:
            outcome.failures.append(Failure(name, type(error).__name__, str(error)))
        else:
            outcome.ran.append(name)
            wanted = results[0] if wanted is None else wanted
            if difference := next(filter(None, (case.difference(wanted, got) for got in results)), None):
                outcome.failures.append(Failure(name, "wrong", difference))
        if wanted is None:
            break
        if "variant" in vars(run):
            outcome.reached = run.reached()
    return outcome
