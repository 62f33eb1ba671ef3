"""Imports the libraries' kernel modules as they are, with stand-ins for the rest of both packages.

So only their .py and .json files are needed, and a case picks the same config on every machine.
"""

import contextlib
import enum
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

INSTALLED = {name for name in ("vllm", "sglang", "deep_gemm") if importlib.util.find_spec(name)}
FP8 = torch.float8_e4m3fn
_CARD = "NVIDIA H100 80GB HBM3"
"""Whose tuned configs are read, whatever the card is."""

_LAYERS, _ATTENTION = "vllm.model_executor.layers.", "vllm.v1.attention.ops."
_REAL_PREFIXES = (
    _LAYERS + "fla.ops.",
    _LAYERS + "mamba.ops.",
    "vllm.lora.ops.triton_ops.",
    _ATTENTION + "triton_",
    "sglang.srt.layers.attention.triton_ops.",
)
_MODULES = {
    "moe": _LAYERS + "fused_moe.fused_moe",
    "fp8": _LAYERS + "quantization.utils.fp8_utils",
    "scaled_mm": _LAYERS + "quantization.compressed_tensors.triton_scaled_mm",
    "awq": _LAYERS + "quantization.awq_triton",
    "gptq": "vllm.model_executor.kernels.linear.mixed_precision.triton_w4a16",
    "invariant": _LAYERS + "batch_invariant",
    "mrope": _LAYERS + "rotary_embedding.mrope",
    "top_k": "vllm.v1.sample.ops.topk_topp_triton",
    "gumbel": "vllm.v1.worker.gpu.sample.gumbel",
    "math": "vllm.utils.math_utils",
    "sglang_moe": "sglang.srt.layers.moe.moe_runner.triton_utils.fused_moe_triton_kernels",
}


def _answer(value: object) -> Callable[..., Any]:
    return lambda *_, **__: value


class _Platform:
    fp8_dtype, get_device_name = staticmethod(_answer(FP8)), staticmethod(_answer(_CARD))
    is_cuda = is_cuda_alike = staticmethod(_answer(True))

    def has_device_capability(self, capability: int, *_: object) -> bool:
        return capability <= 90

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("is_"):
            return _answer(False)
        raise AttributeError(name)


class _Unset:
    def __getattr__(self, name: str) -> None:
        if not name.startswith("VLLM_"):
            raise AttributeError(name)


class _KVQuantMode(enum.IntEnum):
    NONE, FP8_PER_TENSOR, INT8_PER_TOKEN_HEAD, FP8_PER_TOKEN_HEAD = range(4)


_KNOWN: dict[str, dict[str, Any]] = {
    "vllm": dict(envs=_Unset()),
    "vllm.platforms": dict(current_platform=_Platform()),
    "vllm.triton_utils": dict(
        triton=triton, tl=tl, tldevice=libdevice, HAS_TRITON=True, LOG2E=math.log2(math.e)
    ),
    "vllm.utils.platform_utils": dict(num_compute_units=_answer(132)),
    "vllm.utils.deep_gemm": dict(is_deep_gemm_e8m0_used=_answer(False)),
    "vllm.utils.torch_utils": dict(
        is_quantized_kv_cache=lambda name: name.startswith("fp8"), async_tensor_h2d=torch.tensor
    ),
    "vllm.v1.attention.backends.utils": dict(NULL_BLOCK_ID=0, PAD_SLOT_ID=-1),
    "vllm.v1.kv_cache_interface": dict(KVQuantMode=_KVQuantMode),
    _LAYERS + "fused_moe": dict(get_config=_answer(None)),
    _LAYERS + "quantization.utils.quant_utils": dict(FP8_DTYPE=FP8, get_fp8_min_max=_answer((-448.0, 448.0))),
    "sglang.srt.batch_invariant_ops": dict(is_batch_invariant_mode_enabled=_answer(False)),
    "sglang.srt.layers.moe.utils": dict(get_moe_padding_size=_answer(0)),
    "sglang.srt.utils": dict.fromkeys(["is_cuda", "is_sm90_supported"], _answer(True))
    | dict.fromkeys(["is_hip", "is_cpu", "cpu_has_amx_support", "get_bool_env_var"], _answer(False)),
}


class _AnyClass(type):
    def __getattr__(cls, name: str) -> Any:
        return _stand_in(name)


def _stand_in(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return _AnyClass(name, (), {}) if name[0].isupper() and not name.isupper() else mock.MagicMock(name=name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name == "triton_kernels":  # vLLM ships it, and it imports itself by this name.
            folder = Path(load("math").__file__).parents[1] / "third_party" / name
            spec = importlib.machinery.ModuleSpec(name, self, is_package=True)
            spec.submodule_search_locations = [str(folder)]
            return spec
        if name.partition(".")[0] not in ("vllm", "sglang"):
            return None
        found = importlib.machinery.PathFinder.find_spec(name, path)
        if name in _MODULES.values() or name.startswith(_REAL_PREFIXES):
            return found
        spec = importlib.machinery.ModuleSpec(name, self, is_package=True)
        spec.submodule_search_locations = list((found and found.submodule_search_locations) or [])
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ != "triton_kernels":
            vars(module).update(_KNOWN.get(module.__name__, {}), __getattr__=_stand_in)
        if module.__name__ == "vllm":
            sys.modules["vllm.envs"] = module.envs


def stub_the_rest() -> None:
    sys.meta_path.insert(0, _Finder())


def load(name: str) -> Any:
    """By its short name, or its whole one."""
    return importlib.import_module(_MODULES.get(name, name))


def layer(name: str) -> Any:
    return load(_LAYERS + name)


def attention(name: str) -> Any:
    return load(f"{_ATTENTION}triton_{name}")


@contextlib.contextmanager
def card_for(device: str) -> Iterator[None]:
    """The wrappers ask torch about the GPU, even for tensors on the CPU."""
    with contextlib.ExitStack() as stack:
        if device == "cpu":
            properties = SimpleNamespace(multi_processor_count=132, shared_memory_per_block_optin=232448)
            answers = dict(
                get_device_name=_CARD,
                get_device_capability=(9, 0),
                get_device_properties=properties,
                device=mock.MagicMock(),
            )
            for name, answer in answers.items():
                stack.enter_context(mock.patch.object(torch.cuda, name, _answer(answer)))
            stack.enter_context(
                mock.patch.object(torch.accelerator, "device_index", _answer(mock.MagicMock()))
            )
        yield
