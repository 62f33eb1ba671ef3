"""Puts the selected backend into the keys of other libraries' caches, which do not see Triton's compiler."""

import hashlib
import importlib
import os
from collections.abc import Callable
from typing import Any

from triton import knobs

from tilewright import _settings
from tilewright._build_id import build_id
from tilewright._imports import after_import
from tilewright._plugin import untested_gpus
from tilewright._plugin.patches import HELION_KEYS, INDUCTOR_KEYS, VLLM_KEYS
from tilewright._plugin.selection import selection


def identity() -> str:
    """Empty while Tilewright is off. It does not ask for a GPU, since a server may yet fork."""
    name = selection.applying_name() or (selection.requested and selection.requested[1])
    return identity_of(name) if name else ""


def identity_of(name: str) -> str:
    """All that decides which code a kernel gets on this backend, beside Triton's own key."""
    settings = repr(
        (_settings.compiler_variables(), knobs.compilation.override, untested_gpus.passed_tests())
    )
    return f"tilewright-{name}-{build_id()}-{hashlib.sha256(settings.encode()).hexdigest()[:16]}"


def install() -> None:
    after_import("torch._inductor.codecache", _key_inductor)
    after_import("vllm.envs", _key_vllm)
    after_import("helion.runtime.kernel", _key_helion)


def _key_inductor() -> None:
    """Its caches of graphs and of timings take this description, and so do vLLM's and SGLang's."""

    def system(original: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        theirs = original()
        if not (ours := identity()):
            return theirs
        digest = hashlib.sha256(f"{theirs['hash']}{ours}".encode()).hexdigest()
        return theirs | {"tilewright": ours, "hash": digest}

    if INDUCTOR_KEYS.is_on:
        INDUCTOR_KEYS.wrap("get_system", system)
    else:
        importlib.import_module("torch.compiler.config").force_disable_caches = True  # type: ignore[attr-defined]


def _key_vllm() -> None:
    """Its key for a model that is compiled ahead of time leaves Inductor's description out."""

    def factors(original: Callable[[], dict[str, object]]) -> dict[str, object]:
        return original() | ({"TILEWRIGHT": ours} if (ours := identity()) else {})

    if VLLM_KEYS.is_on:
        VLLM_KEYS.wrap("compile_factors", factors)
    else:
        os.environ["VLLM_DISABLE_COMPILE_CACHE"] = "1"


def _key_helion() -> None:
    if HELION_KEYS.is_on:
        HELION_KEYS.wrap("extra_cache_key", lambda original, kernel: original(kernel) + identity())
