"""What results may say of a program's variables and command line. They are made to be shared.

Any value could hold a password, so one is kept only if it is known to be harmless.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

WITHHELD = "(withheld)"

_RELEVANT = re.compile(r"ENABLE_TILE$|TILEWRIGHT|TILEIR|TRITON|TORCH|PYTORCH|CUDA|CUBLAS|CUDNN|PTXAS|NVPTX")
_SWITCH = re.compile(r"|0|1|true|false|on|off|yes|no", re.IGNORECASE)
# Patterns of names, by the pattern that the value must have as well.
_HARMLESS = {
    # Numbers
    r"[0-9.]+": """
        TILEWRIGHT_(TRIAL_MB|COMPILE_THREADS|SIM_SEED|SIM_SMS|TILEIRAS_TIMEOUT) TRITON_MOCK_PTX_VERSION
        TORCHINDUCTOR_COMPILE_THREADS CUDA_(DEVICE_MAX_CONNECTIONS|CACHE_MAXSIZE|MPS_ACTIVE_THREAD_PERCENTAGE)
        (CUDA|CUDNN|PYTORCH)_VERSION
    """,
    # Words and lists of them
    r"[\w.,;:+=\- ]+": """
        TILEWRIGHT TILEWRIGHT_(TARGET|RUN) TRITON_(F32_DEFAULT|OVERRIDE_ARCH|INSTRUMENTATION_MODE)
        TORCH_(LOGS|CUDA_ARCH_LIST) TORCHINDUCTOR_(WORKER_START|MAX_AUTOTUNE_(GEMM|CONV)_BACKENDS)
        TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_SEARCH_SPACE PYTORCH_(CUDA_)?ALLOC_CONF CUBLAS_WORKSPACE_CONFIG
        CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|MODULE_LOADING) PTXAS_OPTIONS
    """,
    # Paths, which no URL matches
    r"[\w./+~\- ]+": """
        TILEWRIGHT_(LOG|LOG_COUNTER|VERIFY_DIR|TILE_STORE|TILEIRAS|NCU)
        TRITON_(PTXAS|PTXAS_BLACKWELL|LIBDEVICE|LIBCUDA|CUOBJDUMP|NVDISASM)_PATH TORCHINDUCTOR_CACHE_DIR
        CUDA_(HOME|PATH|CACHE_PATH|TILE_CACHE_DIR) TRITON_(HOME|(CACHE|DUMP|OVERRIDE)_DIR)
    """,
}
_OPTION = re.compile(r"--|-[A-Za-z]|--[a-z][a-z0-9_-]*")


def variables(environment: Mapping[str, Any]) -> dict[str, str]:
    """Those that bear on compiling and running kernels."""
    return {
        name: value if _is_harmless(name, str(value)) else WITHHELD
        for name, value in sorted(environment.items())
        if _RELEVANT.match(name)
    }


def _is_harmless(name: str, value: str) -> bool:
    return bool(_SWITCH.fullmatch(value)) or any(
        re.fullmatch(shape, value) and re.fullmatch("|".join(names.split()), name)
        for shape, names in _HARMLESS.items()
    )


def stored_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """For a page that is made from a file, whose writer may have kept more."""
    found = manifest.get("variables")
    return {**manifest, "variables": variables(found)} if isinstance(found, Mapping) else dict(manifest)


def command(words: Sequence[str]) -> list[str]:
    """Keeps the program, the names of options, and files that exist."""

    def shown(word: str) -> str:
        option, equals, value = word.partition("=")
        if equals and _OPTION.fullmatch(option):
            return f"{option}={value if os.path.exists(value) else WITHHELD}"
        return word if _OPTION.fullmatch(word) or os.path.exists(word) else WITHHELD

    return [words[0], *map(shown, words[1:])]
