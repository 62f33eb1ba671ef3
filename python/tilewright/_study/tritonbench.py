"""Takes an operator from a checkout of TritonBench.

The rule is fixed before anything is measured: the operator named here, the last of its inputs, and the first
enabled implementation whose name starts with "triton". Its own baseline, in float32, gives the right answer.
"""

import contextlib
import importlib
import os
import sys
import types
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

import tilewright
from tilewright import _settings
from tilewright._errors import UserError
from tilewright._study.subject import Subject, capture

_OPERATORS = {
    "product": "gemm --m 4096 --n 4096 --k 4096",
    "attention": "flash_attention --batch 4 --n-heads 32 --seq-len 2048 --d-head 128",
    "norm": "layer_norm",
    "pointer-heavy": "grouped_gemm",
}
_SOME_SMS = 132


class _CudaAsMeta(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), keywords: dict[str, Any] | None = None
    ) -> Any:
        moved = {"device": "meta"} if str((keywords or {}).get("device")).startswith("cuda") else {}
        return function(*arguments, **(keywords or {}) | moved)


@contextlib.contextmanager
def _without_a_card() -> Iterator[None]:
    """Operators ask for the card, some as they are imported. This is enough to compile them ahead."""
    major, minor = divmod(_settings.target(), 10)
    card = types.SimpleNamespace(major=major, minor=minor, multi_processor_count=_SOME_SMS)
    with mock.patch("torch.cuda.get_device_properties", return_value=card), _CudaAsMeta():
        yield


def subject(checkout: str, category: str, device: str) -> Subject:
    with (
        tilewright.backend("triton"),
        _without_a_card() if device == "meta" else contextlib.nullcontext(),
        # Some of its modules leave a plain dict there, through which the launch log could not be turned on.
        mock.patch("os.environ", os.environ),
    ):
        return _subject(checkout, category, device)


def _subject(checkout: str, category: str, device: str) -> Subject:
    if checkout not in sys.path:
        sys.path.insert(0, checkout)
    name, *words = _OPERATORS[category].split()
    try:
        kind = importlib.import_module("tritonbench.operators").load_opbench_by_name(name)
        parser = importlib.import_module("tritonbench.utils.parser").get_parser()
    except ImportError as error:
        raise UserError(f"TritonBench cannot load {name}: {error}. Install its requirements") from None
    options, others = parser.parse_known_args(["--op", name, *words])
    options.device = device
    operator = kind(options, others)
    for inputs in operator.get_input_iter():
        last = inputs

    registered = sys.modules["tritonbench.utils.triton_op"].REGISTERED_BENCHMARKS[name].values()
    chosen = next((each.name for each in registered if each.enabled and each.name.startswith("triton")), None)
    baseline = next((each.name for each in registered if each.baseline), None)
    if not (chosen and baseline):
        raise UserError(f"TritonBench's {name} lacks a Triton implementation or a baseline")

    def run(implementation: str, dtype: torch.dtype | None) -> Any:
        given = tree_map_only(torch.Tensor, lambda x: x.detach().to(dtype or x.dtype), last)
        return tree_leaves(getattr(operator, implementation)(*given)())

    call, outputs = capture(lambda: run(chosen, None))
    return Subject.of(f"{name}.{chosen}", call, outputs, lambda: run(baseline, torch.float32))
