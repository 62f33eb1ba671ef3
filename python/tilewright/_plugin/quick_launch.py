"""Replaces the three methods behind `kernel[grid](...)` with those of src/bindings/quick_launch.cpp.

Ours call Triton's own unless one of our backends is selected, and the launch is like an earlier one.
"""

import functools
import sys
from typing import Any

from triton import knobs
from triton._C.libtriton import native_specialize_impl
from triton.backends import BaseBackend
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner, Config
from triton.runtime.jit import ConstexprFunction, JITFunction, KernelInterface

from tilewright import _C, _settings
from tilewright._plugin.caches import names_in_blocks
from tilewright._plugin.patches import QUICK_LAUNCHES
from tilewright._plugin.probes import is_tritons
from tilewright._plugin.selection import selection

_KEY_KNOBS = ("instrumentation_mode", "fpsan_homomorphic_casts")
_CONFIG_FIELDS = ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override")


@functools.cache
def install() -> None:
    if not (_settings.quick_launch() and QUICK_LAUNCHES.is_on):
        return
    theirs = {"run": JITFunction.run, "tuned_run": Autotuner.run, "index": KernelInterface.__getitem__}
    JITFunction.run, Autotuner.run, KernelInterface.__getitem__ = _C.quick_methods(
        selection=selection,
        knobs=knobs,
        driver=driver,
        tensor_type=getattr(sys.modules.get("torch"), "Tensor", type(None)),
        specialize=functools.partial(native_specialize_impl, BaseBackend),
        describe=_describe,
        key_knobs=tuple(name for name in _KEY_KNOBS if hasattr(knobs.compilation, name)),
        shortcuts=_shortcuts(),
        kernel_caches=names_in_blocks("device_caches"),
        tuner_caches=names_in_blocks("cache"),
        config_type=Config if _config_is_known() else None,
        config_fields=_CONFIG_FIELDS,
        **theirs,
    )
    # A grid's `triton.cdiv` takes longer than all the rest of a launch.
    _C.quicken_constexpr_functions(ConstexprFunction)


def _shortcuts() -> dict[object, object]:
    """torch.cuda.current_device first starts CUDA, which a launch like an earlier one need not."""
    torch = sys.modules.get("torch")
    if torch is None or getattr(torch.cuda.current_device, "__module__", None) != "torch.cuda":
        return {}
    return {torch.cuda.current_device: getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)}


def _config_is_known() -> bool:
    config = Config({})
    vars(config).update(dict.fromkeys(vars(config).keys() - {"kwargs"}, 1))
    is_replaced = is_tritons("triton.runtime.autotuner:Config.all_kwargs")
    return not is_replaced and tuple(config.all_kwargs()) == _CONFIG_FIELDS


def _describe(kernel: Any) -> tuple[object, ...] | None:
    """An empty memory of launches, and the parameters' positions, defaults and constness."""
    parameters = list(kernel.signature.parameters.values())
    set_by_triton = ("grid", "warmup", "debug", *_KEY_KNOBS)
    if any(p.kind != p.POSITIONAL_OR_KEYWORD or p.name in set_by_triton for p in parameters):
        return None
    return (
        {},
        {p.name: i for i, p in enumerate(parameters)},
        {i: p.default for i, p in enumerate(parameters) if p.default is not p.empty},
        tuple(bool(p.is_constexpr) for p in kernel.params),
    )
