"""Reads and checks our environment variables. Those read at each launch are in src/bindings."""

import contextlib
import os
import re

from tilewright._errors import UserError

STOCK = "triton"
AUTO = "auto"
HOST_BACKENDS = ("cpu", "sim")
BACKENDS = ("native", "tileir", *HOST_BACKENDS, STOCK, AUTO)
AUTOMATIC = "1"

_PATHS = ("TILEWRIGHT_LOG", "TILEWRIGHT_VERIFY_DIR", "TILEWRIGHT_TILE_STORE", "TRITON_TILEIRAS_PATH")
_PROGRAMS = ("TILEWRIGHT_TILEIRAS", "TILEWRIGHT_NCU")


def check_backend(name: object, where: str, also_valid: tuple[str, ...] = ()) -> str:
    """Gives `name` back if it names a backend. `where` is what the user set."""
    valid = ", ".join((*also_valid, *BACKENDS))
    if not isinstance(name, str) or name not in BACKENDS:
        raise UserError(f"{where}: there is no backend {name!r}. Use one of: {valid}")
    return name


def requested_backend() -> tuple[str, str] | None:
    """The variable that turns us on and the backend that it names, not yet checked."""
    value = os.environ.get("TILEWRIGHT", "")
    if not value and os.environ.get("ENABLE_TILE") == "1":
        return "ENABLE_TILE", "tileir"
    return None if value in ("", "0") else ("TILEWRIGHT", value)


def check_requested(variable: str, value: str) -> str:
    """Checks what `requested_backend` gave."""
    return value if value == AUTOMATIC else check_backend(value, variable, also_valid=("0", AUTOMATIC))


def parse_target(text: str, where: str) -> int:
    """Turns "sm_90" into 90."""
    match = re.fullmatch(r"sm_?([1-9][0-9]{1,2})a?", text)
    if match is None:
        raise UserError(f"{where}: {text!r} is not a GPU. Write it like sm_90")
    return int(match[1])


def target() -> int:
    """The GPU to compile for or simulate where none is in use."""
    return parse_target(os.environ.get("TILEWRIGHT_TARGET") or "sm_90", "TILEWRIGHT_TARGET")


def plan_for() -> int | None:
    """Another GPU than the target, whose plans `native` and `sim` are to follow."""
    text = os.environ.get("TILEWRIGHT_PLAN_FOR")
    return parse_target(text, "TILEWRIGHT_PLAN_FOR") if text else None


def anchor_paths() -> None:
    """Makes relative paths absolute in the environment, so that they outlast a `chdir`, in children too."""
    for variable in (*_PATHS, *_PROGRAMS):
        path(variable)


def path(variable: str) -> str:
    """Anchors it first. A program's bare name is left for the search path."""
    value = os.environ.get(variable, "")
    if value and not os.path.isabs(value) and (variable in _PATHS or "/" in value):
        with contextlib.suppress(OSError):  # The working folder is gone. Opening the path will say so.
            value = os.environ[variable] = os.path.join(os.getcwd(), value)
    return value


def log_file() -> str | None:
    return path("TILEWRIGHT_LOG") or None


KERNEL_TIMES = "TILEWRIGHT_KERNEL_TIMES"


def kernel_times_folder() -> str:
    """`tilewright compare` sets it for the program that it runs."""
    return os.environ.get(KERNEL_TIMES, "")


def fallback(backend: str) -> bool:
    return flag("TILEWRIGHT_FALLBACK") or (backend == "tileir" and flag("TRITON_TILEIR_RUNTIME_FALLBACK"))


def option_rules() -> str:
    return os.environ.get("TILEWRIGHT_OPTIONS", "").strip()


def compiler_variables() -> list[str]:
    """The values, not yet checked, of those that change the code of a kernel. They belong in cache keys."""
    names = (
        "TILEWRIGHT_FALLBACK",
        "TILEWRIGHT_OPTIONS",
        "TILEWRIGHT_PLAN_FOR",
        "TILEWRIGHT_TARGET",
        "TILEWRIGHT_UNTESTED_GPU",
        "TRITON_TILEIR_RUNTIME_FALLBACK",
    )
    return [os.environ.get(name, "") for name in (*names, "TILEIR_ENABLE_APPROX", "TILEIR_ENABLE_FTZ")]


def eager_variants() -> bool:
    return flag("TILEWRIGHT_EAGER_VARIANTS")


def background_variants() -> bool:
    return flag("TILEWRIGHT_BACKGROUND_VARIANTS", default="1")


def quick_launch() -> bool:
    return flag("TILEWRIGHT_QUICK_LAUNCH", default="1")


def simulate_ptx() -> bool:
    return flag("TILEWRIGHT_SIM_PTX")


def untested_gpu() -> bool:
    return flag("TILEWRIGHT_UNTESTED_GPU")


def tune_plans() -> bool:
    return flag("TILEWRIGHT_TUNE_PLANS")


def verify() -> bool:
    return flag("TILEWRIGHT_VERIFY")


def reproducer_folder() -> str:
    return path("TILEWRIGHT_VERIFY_DIR") or "tilewright-verify"


def trial_mebibytes() -> int:
    """The most that a launch's tensors may hold, if it is to be tried on copies."""
    return number("TILEWRIGHT_TRIAL_MB", default=4096, least=0)


def compile_threads() -> int:
    return number("TILEWRIGHT_COMPILE_THREADS", default=min(len(os.sched_getaffinity(0)), 8), least=1)


def number(variable: str, default: int, least: int) -> int:
    value = os.environ.get(variable) or str(default)
    if not re.fullmatch(r"[0-9]{1,18}", value) or int(value) < least:
        raise UserError(f"{variable} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def flag(variable: str, default: str = "0") -> bool:
    value = os.environ.get(variable) or default
    if value not in ("0", "1"):
        raise UserError(f"{variable} must be 0 or 1, not {value!r}")
    return value == "1"
