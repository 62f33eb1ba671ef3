"""Runs a case everywhere, and compares each result with that of the CPU executor on unoptimized IR."""

import dataclasses
import functools
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from triton.backends.compiler import Language
from triton.backends.nvidia.driver import CudaUtils
from triton.runtime.errors import OutOfResources

from tilewright import _C, _settings
from tilewright._errors import UnsupportedError
from tilewright._fuzz import checks
from tilewright._fuzz.case import Bytes, Case, aligned_copy
from tilewright._fuzz.compilation import (
    FILE,
    Compilation,
    Variant,
    arguments_of,
    optimizations,
    retilings,
)
from tilewright._nvrtc import nvrtc
from tilewright._techniques import OWN_TILES, RETILINGS

ON_HOST = ("cpu", "passes", "tileir", "sim")
ON_GPU = ("native", "stock")
REFERENCE = "reference"

_cuda = functools.cache(CudaUtils)
_MOST_SHARED_BYTES = 227 * 1024
_FIRST_SCHEDULED_PASS = "stage-operands"
_RETILABLE = "retilable"
_SCHEDULES = ((0, 1), (1, 2), (2, 3))
"""The simulator's seeds, each with its number of SMs."""
_ROUND_AS_CPU = ("passes", "sim", "native")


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


def _load_on_gpu(cubin: bytes, plan: dict[str, Any]) -> _C.Variant:
    import torch

    torch.cuda.synchronize()  # Makes the context current.
    return _C.Variant.on_gpu(_cuda().load_binary(plan["entry"], cubin, plan["shared_bytes"], 0)[1], 0, plan)


class _Launcher(_C.Launcher):
    """Chooses variants by their guards, as for a user's kernel."""

    def __init__(
        self, signature: Sequence[str], ordinal: int, load: Callable[[frozenset[str]], _C.Variant]
    ) -> None:
        super().__init__(signature, ordinal)
        self._load = load

    def load_variant(self, denied: str, _function: object) -> _C.Variant:
        return self._load(frozenset(filter(None, denied.split(","))))


class _Run(Compilation):
    """One case. Its launches are numbered: 0 is its own, and the twins follow."""

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        first = case.memory()
        self.initial = [first, *(case.memory_for(twin, first) for twin in case.twins)]
        self._built: dict[tuple[str, frozenset[str]], Any] = {}

    def _once(self, executor: str, denied: frozenset[str], build: Callable[[], Any]) -> Any:
        if (key := (executor, denied)) not in self._built:
            self._built[key] = build()
        return self._built[key]

    def on_host(self, number: int, load: Callable[[frozenset[str]], _C.Variant]) -> Bytes:
        launch, memory = self.launches[number], aligned_copy(self.initial[number])
        launcher = _Launcher(list(self.signature.values()), -1, load)
        launcher(*launch.grid, *[None] * 6, *arguments_of(launch, memory.ctypes.data))
        return memory

    def on_gpu(self, number: int, loaded: _C.Variant, scratch_bytes: int | None = None) -> Bytes:
        """Stock's kernels take two more pointers, the first to `scratch_bytes` for each program."""
        import torch

        launch, memory = self.launches[number], torch.from_numpy(self.initial[number]).cuda()
        arguments, signature = arguments_of(launch, memory.data_ptr()), list(self.signature.values())
        if scratch_bytes is not None:
            scratch = memory.new_empty(math.prod(launch.grid) * scratch_bytes)
            arguments, signature = [*arguments, scratch.data_ptr(), 0], [*signature, "*i8", "*i8"]
        launcher = _Launcher(signature, 0, lambda _: loaded)
        launcher(*launch.grid, torch.cuda.current_stream().cuda_stream, *[None] * 5, *arguments)
        result: Bytes = memory.cpu().numpy()
        return result

    # Each executor runs a launch once or more, and gives the memory that each run leaves.

    def reference(self, number: int) -> list[Bytes]:
        return [self.on_host(number, lambda _: _C.Variant.on_cpu(self.unoptimized))]

    def cpu(self, number: int) -> list[Bytes]:
        return [self.on_host(number, lambda _: _C.Variant.on_cpu(self.prepared))]

    def passes(self, number: int) -> list[Bytes]:
        variant = self.variants[number]
        ir = self._once("passes", variant.denied, lambda: self._unscheduled(variant))
        return [self.on_host(number, lambda _: _C.Variant.on_cpu_with_guards(ir, variant.program.plan))]

    def tileir(self, number: int) -> list[Bytes]:
        asked = self.asking_for(self.launches[number].tiling)

        def load(denied: frozenset[str]) -> _C.Variant:
            options = _C.TileOptions()
            options.num_warps, options.num_stages = self.options["num_warps"], self.options["num_stages"]
            options.denied = set(denied | asked)
            program = self._once(
                "tileir", denied | asked, lambda: _C.compile_tile(self.prepared, FILE, options)
            )
            seed = len(self.case.source)
            ir = _C.read_bytecode(program.bytecode, FILE, checked=True, poison_padding=True, seed=seed)
            return _C.Variant.on_cpu_with_guards(ir, program.plan)

        return [self.on_host(number, load)]

    def sim(self, number: int) -> list[Bytes]:
        program, denied = self.variants[number]
        variant = self._once("sim", denied, lambda: self._simulated(program))
        results = []
        for seed, sms in [_SCHEDULES[number % len(_SCHEDULES)]] if number else _SCHEDULES:
            with mock.patch.dict(os.environ, TILEWRIGHT_SIM_SEED=str(seed), TILEWRIGHT_SIM_SMS=str(sms)):
                results.append(self.on_host(number, lambda _: variant))
        return results

    def native(self, number: int) -> list[Bytes]:
        program, denied = self.variants[number]
        loaded = self._once("native", denied, lambda: self._assembled(program))
        return [self.on_gpu(number, loaded) for _ in range(2)]

    def stock(self, number: int) -> list[Bytes]:
        return [self.on_gpu(number, *self._from_stock)]

    def _unscheduled(self, variant: Variant) -> str:
        # The variant may be a second plan, which has no guards for what the first assumes.
        guarded = {guard["assumption"] for guard in variant.program.plan["guards"]}
        retiled = self.retiled(variant.denied | ({_RETILABLE} if not variant.program.plan["grid"] else set()))
        views = {f"view{n}" for n in range(len(re.findall(r"\b(load|store) ", retiled.ir)))}
        plainer = self.native_options(variant.denied | (views - guarded))
        plainer.num_warps = retiled.plan["threads"] // 32
        plainer.chunk = False if "tree = " in retiled.ir else plainer.chunk
        for name in RETILINGS:
            setattr(plainer, name, None)
        names = _C.pass_names()
        return _C.run_passes(retiled.ir, FILE, [names[names.index(_FIRST_SCHEDULED_PASS) - 1]], plainer)

    def _simulated(self, program: _C.NativeProgram) -> _C.Variant:
        if _settings.simulate_ptx():
            assembly = nvrtc().assemble(program.cuda, "kernel.cu", sm=_settings.target())
            return _C.Variant.in_simulator(assembly.ptx.encode(), program.plan)
        # The build is the dearest step, and takes half as long unoptimized. But only an optimizer fuses.
        compiler = (os.environ.get("CXX") or "c++") + ("" if self.case.matrices else " -O0")
        with mock.patch.dict(os.environ, CXX=compiler):
            library = _C.build_for_simulator(program.cuda, program.plan["entry"])
        return _C.Variant.in_simulator(library, program.plan)

    def _assembled(self, program: _C.NativeProgram) -> _C.Variant:
        assembly = nvrtc().assemble(
            program.cuda, "kernel.cu", sm=90, line_info=False, entry_registers=program.entry_registers
        )
        return _load_on_gpu(assembly.cubin, program.plan)

    @functools.cached_property
    def _from_stock(self) -> tuple[_C.Variant, int]:
        if not self.case.portable:
            raise UnsupportedError("it promises less than the kernel needs")
        stages: dict[str, Any] = {}
        self.backend.add_stages(stages, self.stock_options, Language.TRITON)
        product, metadata = self.module, dict(self.stock_options.__dict__)
        for stage in stages.values():
            product = stage(product, metadata)
        if metadata["shared"] > _MOST_SHARED_BYTES:
            raise UnsupportedError("it runs out of shared memory")
        kinds = [{"i32": "i32", "fp32": "f32"}.get(kind, "ptr") for kind in self.signature.values()]
        plan = {
            "parameters": [*kinds, "ptr", "ptr"],
            "entry": metadata["name"],
            "threads": 32 * metadata["num_warps"],
            "shared_bytes": metadata["shared"],
        }
        return _load_on_gpu(product, plan), metadata["global_scratch_size"]

    @functools.cached_property
    def wanted(self) -> Bytes:
        return self.reference(0)[0]

    def faults(self, executor: str) -> Iterator[str]:
        case, launch = self.case, getattr(self, executor)
        first, *again = [self.wanted] if executor == REFERENCE else launch(0)
        if not case.matrices:
            yield from filter(None, (case.difference(self.wanted, got) for got in (first, *again)))
            return
        yield from checks.against_itself(case, self.initial[0], first)
        yield from checks.against_others(case, first, self.wanted, self.cpu(0) * (executor in _ROUND_AS_CPU))
        yield from (f"in another run, {x}" for got in again if (x := case.difference(first, got)))
        for number, twin in enumerate(case.twins, 1):
            for got in launch(number):
                yield from checks.against_twin(case, first, twin, got)
                yield from checks.against_itself(self.launches[number], self.initial[number], got)


def run(
    case: Case, executors: Sequence[str], announce: Callable[[str, Outcome], None] | None = None
) -> Outcome:
    """`announce` hears of each executor before it starts, in case it never returns."""
    run, outcome = _Run(case), Outcome()
    for name in (REFERENCE, *executors):
        if announce:
            announce(name, outcome)
        try:
            fault = next(run.faults(name), None)
        except (UnsupportedError, OutOfResources) as refusal:
            outcome.refused[name] = str(refusal)
        except Exception as error:
            outcome.failures.append(Failure(name, type(error).__name__, str(error)))
        else:
            outcome.ran.append(name)
            if fault:
                outcome.failures.append(Failure(name, "wrong", fault))
        if REFERENCE not in outcome.ran:
            break
        if "variants" in vars(run):
            program, denied = run.variants[0]
            is_later = any(not name.startswith(OWN_TILES) for name in denied)
            outcome.reached = optimizations(program.plan, program.ir, is_later) + retilings(program.remarks)
    return outcome
