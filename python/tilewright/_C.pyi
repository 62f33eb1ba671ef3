"""The extension module, built from src/bindings. IR crosses as text, and `file` names that text in errors."""

import enum
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from threading import Event
from typing import Any

class NativeOptions:
    sm: int
    num_warps: int
    num_stages: int
    cooperative: bool
    line_info: bool
    fuse: bool
    flush: bool
    denied: set[str]
    specialize: bool | None
    tma: bool | None
    persistent: bool | None
    multicast: bool | None
    defer_store: bool | None
    wgmma: bool | None
    rotate: bool | None
    overlap: bool | None
    ping_pong: bool | None
    resident: bool | None
    skip_masks: bool | None
    reorder: bool | None
    chunk: bool | None
    copiers: bool | None
    transform: bool | None
    epilogue: bool | None
    prefetch_epilogue: bool | None
    issuer: bool | None
    issue_all: bool | None
    correction: bool | None
    pair: bool | None
    launch_control: bool | None
    shape_classes: bool | None
    even_rounds: bool | None
    look_ahead: bool | None
    load_ahead: bool | None
    more_warps: bool | None
    merge: bool | None
    split: bool | None
    jam: bool | None
    transpose: bool | None
    max_registers: int
    frugal: bool
    rates: Rates

class Rates:
    def __init__(self) -> None: ...

class PricedPlan:
    schedule: str
    def __init__(self, ir: str, options: NativeOptions, /) -> None: ...
    def cycles(self, rates: Rates, programs: float, trips: float, hbm_bytes: float | None) -> float: ...

class NativeProgram:
    has_frugal_plan: bool
    ir: str
    cuda: str
    schedule: str
    entry_registers: int
    plan: dict[str, Any]
    remarks: list[dict[str, Any]]
    def report(self) -> dict[str, Any]: ...

def judge_launch(
    ir: str,
    options: NativeOptions,
    signature: Sequence[Any],
    grid: Sequence[int],
    arguments: tuple[Any, ...],
    integers: dict[int, bytes],
    advises: bool,
    /,
) -> dict[str, Any]: ...

class GuardCheck:
    def __init__(self, plan: Mapping[str, Any], signature: Sequence[Any]) -> None: ...
    def actual_grid(self, grid: Sequence[int], arguments: tuple[Any, ...]) -> list[int]: ...
    def failed(self, grid: Sequence[int], arguments: tuple[Any, ...]) -> list[dict[str, Any]]: ...

class TileOptions:
    sm: int
    minor_version: int
    occupancy: int
    num_ctas: int
    num_warps: int
    num_stages: int
    line_info: bool
    raise_views: bool
    chunk: bool | None
    approximate: bool
    flush_to_zero: bool
    merge: bool | None
    split: bool | None
    jam: bool | None
    transpose: bool | None
    denied: set[str]

class TileProgram:
    ir: str
    bytecode: bytes
    plan: dict[str, Any]
    remarks: list[dict[str, Any]]

def read_ttir(ttir: str, file: str, /) -> str: ...
def prepare(ir: str, file: str, fuse: bool = True) -> str: ...
def fit_stock_abi(ir: str, file: str, /) -> tuple[str, str | None]:
    """The kernel with its tests, and why it needs guards all the same, if it does."""

def kernel_name(ir: str, file: str, /) -> str: ...
def parameters_of(ir: str, file: str, /) -> list[tuple[str, str, int]]:
    """Each one's name, type and known divisor."""

def without_divisors(ir: str, file: str, /) -> str: ...
def eager_successors(key: str, plan: dict[str, Any], /) -> list[str]: ...
def launcher_source() -> str: ...
def launcher_statuses() -> str: ...
def why_not_repeatable(ir: str, file: str, /) -> str | None: ...
def sees_clusters(ir: str, file: str, /) -> bool: ...
def tolerance_of(ir: str, file: str, /) -> tuple[float, int]: ...
def parameter_effects(ir: str, file: str, /) -> list[tuple[bool, bool]]:
    """For each parameter, whether the kernel may read and whether it may write through it."""

def compile_native(ir: str, file: str, options: NativeOptions, /) -> NativeProgram: ...
def retile(ir: str, file: str, options: NativeOptions, /) -> NativeProgram: ...
def compile_tile(ir: str, file: str, options: TileOptions, /) -> TileProgram: ...
def device_prelude() -> str: ...
def device_prelude_for(kernel: str, /) -> str: ...
def shared_memory_limit(sm: int, /) -> int: ...
def pass_names() -> list[str]: ...
def run_passes(
    ir: str, file: str, names: Sequence[str], options: NativeOptions, locations: bool = True
) -> str: ...
def build_for_simulator(cuda: str, entry: str, /) -> bytes: ...
def read_cubin(cubin: bytes, file: str, /) -> dict[str, Any]: ...
def driver_version() -> int: ...
def current_context(ordinal: int, /) -> tuple[int, int]:
    """Its id and its device. A thread that has none gets that of device `ordinal`."""

def is_capturing(stream: int, /) -> bool: ...
def is_logging() -> bool: ...
def log_launch(head: str, x: int, y: int, z: int, stream: int, /) -> None:
    """For a launch on a GPU that is not ours to make. An empty grid leaves no line."""

log_marks: ContextVar[str]
"""Fields, as JSON, that replace those of the lines written meanwhile. Empty if there are none."""

stop_event: ContextVar[Event | None]
"""Once it is set, the long waits of this context raise KeyboardInterrupt."""

def check_for_interrupt() -> None: ...
def read_bytecode(
    data: bytes, file: str, *, checked: bool = False, poison_padding: bool = False, seed: int | None = None
) -> str: ...
def describe_bytecode(data: bytes, file: str, /) -> str: ...
def run_on_cpu(ir: str, grid: Sequence[int], arguments: Sequence[tuple[int, int, int]], /) -> None:
    """Each argument is its bits, and the first and the end address of its storage."""

def quick_methods(**from_triton: object) -> tuple[Any, Any, Any]: ...
def quicken_constexpr_functions(kind: type, /) -> None: ...

class Target:
    has_tensor_memory: bool
    is_known: bool
    rates: Rates
    def can_run(self, other: Target, /) -> bool: ...

def target_of(sm: int, /) -> Target: ...
def has_large_dots(ir: str, file: str, /) -> bool: ...

class Waivers:
    fence_after_copies: bool
    fence_before_overwriting: bool
    equal_stores: bool
    tensor_fences: bool
    late_commits: bool

class TensorMap:
    def __init__(
        self,
        address: int,
        element_bytes: int,
        rank: int,
        extents: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle_bytes: int,
        /,
    ) -> None: ...

def simulate_ptx(
    ptx: str,
    plan: Mapping[str, Any],
    grid: Sequence[int],
    arguments: Sequence[tuple[int, int, int]],
    tensor_maps: Sequence[TensorMap],
    seed: int,
    waivers: Waivers,
    /,
) -> None:
    """Each argument is its bits, and the first and the end address of its storage."""

class Assembly:
    ptx: str
    cubin: bytes
    registers: int
    stack_bytes: int
    spill_bytes: int
    remarks: list[str]

class Nvrtc:
    path: str
    version: tuple[int, int]
    def __init__(self, candidates: Sequence[str], /) -> None: ...
    def assemble(
        self,
        cuda: str,
        file: str,
        *,
        sm: int,
        line_info: bool = True,
        entry_registers: int = 0,
        max_registers: int = 0,
        ptxas_options: Sequence[str] = (),
    ) -> Assembly: ...

class Variant:
    @staticmethod
    def on_cpu(ir: str, /) -> Variant: ...
    @staticmethod
    def on_cpu_with_guards(ir: str, plan: Mapping[str, Any], /) -> Variant: ...
    @staticmethod
    def in_simulator(library: bytes, plan: Mapping[str, Any], ir: str = "") -> Variant: ...
    @staticmethod
    def on_gpu(
        function: int,
        ordinal: int,
        plan: Mapping[str, Any],
        cooperative: bool = False,
        dependent: bool = False,
    ) -> Variant: ...

def prefers_frugal_plan(assemble: Callable[[bool], tuple[bool, int, list[str]]], /) -> bool:
    """`assemble(frugal)` gives whether there is a frugal plan, the spilled bytes and ptxas' remarks."""

class Compiling(enum.Enum):
    WHEN_REACHED = 0
    EAGERLY = 1
    WHEN_RUN = 2
    IN_BACKGROUND = 3

class PostponedLaunch:
    def select(self, plan_of: Callable[[str], Mapping[str, Any]], /) -> str:
        """The key of its own variant."""

class Launcher:
    """A subclass defines `load_variant(denied, function)`. With `log_head`, its launches are logged.

    One that is `checked` defines `check_variant(denied, grid, stream, function, arguments)`. One that
    compiles `WHEN_RUN` defines `plan_variant(denied, waits)`. `IN_BACKGROUND` also takes
    `is_compiled(denied)`, `compile_later(denied)` and `postpone(launch, has_returned)`.
    """

    def __init__(
        self, signature: Sequence[Any], ordinal: int, compiling: Compiling = ..., checked: bool = False
    ) -> None: ...
    def check(
        self, grid: Sequence[int], stream: int | None, function: Any, arguments: tuple[Any, ...]
    ) -> None:
        """Does all that comes before a launch, `check_variant` included, and launches nothing."""

    def __call__(self, *arguments: Any) -> None: ...

class Router:
    """A subclass defines `launch_slowly(shape_class, grid, stream, function, arguments)`."""

    routes: dict[bytes, tuple[Any, Any, Any, Any]]
    def __init__(self, sizes: Sequence[int]) -> None: ...
    def __call__(self, *arguments: Any) -> None: ...

def translate_to_julia(
    definitions: dict[str, Any], kernels: Sequence[str], signatures: dict[str, Any], /
) -> tuple[str, list[dict[str, Any]]]: ...
def translated_names() -> list[tuple[str, str]]: ...
def translated_operations() -> list[tuple[str, str]]: ...
def julia_rules() -> list[tuple[str, str]]: ...

class JuliaProgram:
    def __init__(self, text: str, file: str, /) -> None: ...
    def kernels(self) -> list[tuple[str, int, list[str]]]: ...
    def lower(self, kernel: str, arguments: list[Any], with_ir: bool, /) -> dict[str, Any]: ...
    def validate(self, kernel: str, given: dict[str, Any], /) -> list[Any]: ...
