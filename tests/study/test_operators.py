"""Where the operators come from."""

import sys

import pytest
import torch

import tilewright
from tilewright._study import plan, subjects, tritonbench
from tilewright._study.evidence import checked

OPERATORS = """
import os, torch
from tilewright._study.kernels import pressure

os.environ = os.environ.copy()

class Operator:
    def __init__(self, options, others):
        self.device = options.device
        self.card = self.device == "meta" and torch.cuda.get_device_capability()

    def get_input_iter(self):
        for size in (64, 128):
            yield (torch.ones(size, dtype=torch.float16, device="cuda" if self.card else self.device),)

    def triton_first(self, x):
        def run():
            y = torch.empty_like(x)
            pressure[(1,)](x, y, 0, 0.0, 1, False, x.numel())
            return y
        return run

    def plain(self, x):
        return lambda: 7 * x

def load_opbench_by_name(name):
    if name != "layer_norm":
        import a_missing_requirement
    return Operator

import tritonbench.utils.triton_op
"""
REGISTRY = """
from types import SimpleNamespace as Entry
rows = [("other", True, False), ("triton_off", False, False), ("triton_first", True, False),
        ("triton_second", True, False), ("plain", True, True)]
REGISTERED_BENCHMARKS = {"layer_norm": {n: Entry(name=n, enabled=e, baseline=b) for n, e, b in rows}}
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name, text in {
        "__init__.py": "",
        "operators/__init__.py": OPERATORS,
        "utils/parser.py": "from argparse import ArgumentParser as get_parser",
        "utils/triton_op.py": REGISTRY,
    }.items():
        path = tmp_path / "tritonbench" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield str(tmp_path)
    for name in [name for name in sys.modules if name.split(".")[0] == "tritonbench"]:
        del sys.modules[name]


def test_the_rule_takes_the_last_input_and_the_first_triton_implementation(checkout):
    subject = tritonbench.subject(checkout, "norm", "cpu")
    assert subject.name == "layer_norm.triton_first"
    [reference] = subject.work.expected()
    assert (reference.shape, reference.dtype) == ((128,), torch.float32)
    with checked(subject, "cpu") as evidence:
        subject.call.launch()
    assert evidence["relative_error"] == 0


def test_an_operator_that_asks_for_the_card_is_compiled_without_one(checkout):
    assert tritonbench.subject(checkout, "norm", "meta").work.outputs[0].is_meta


def test_a_missing_requirement_is_named(checkout):
    with pytest.raises(tilewright.UserError, match=r"cannot load gemm.*a_missing_requirement"):
        tritonbench.subject(checkout, "product", "cpu")


def test_without_a_checkout_each_category_is_one_launch_of_the_yardstick():
    made = [subjects.make(point.case, "meta", None) for point in plan.points(["operators"], ["native"])]
    assert [subject.name for subject in made] == ["matmul_4k", "attention_4k", "layer_norm", "routed_matmul"]
    assert len({subject.call.kernel for subject in made}) == 4
