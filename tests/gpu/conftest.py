"""Holds the simulator to the card, one device primitive at a time.

A test that takes `run` runs twice. As `sim` it needs no GPU: the kernel must compile with NVRTC, and the
simulator must give the expected values. As `card` it runs on both, and all that it writes must agree as well.
"""

import functools
from pathlib import Path

import pytest
import torch
from primitive_checks import assert_agree

from tilewright import _C, _testing

assemble = functools.cache(_testing.assemble)


def plan_for(entry, arguments, maps, fields):
    """Each of `maps` is (argument, element bytes, extents, strides, box, swizzle)."""
    exprs = []

    def expr(kind, number):
        exprs.append({"kind": kind, "number": number})
        return len(exprs) - 1

    recipes = [
        {
            "address": expr("argument", argument),
            "element_bytes": element_bytes,
            "extents": [expr("constant", extent) for extent in extents],
            "strides": [expr("constant", stride) for stride in strides],
            "box": list(box),
            "swizzle_bytes": swizzle,
        }
        for argument, element_bytes, extents, strides, box, swizzle in maps
    ]
    parameters = ["ptr" if torch.is_tensor(argument) else "i32" for argument in arguments]
    return {"entry": entry, "parameters": parameters, "exprs": exprs, "tensor_maps": recipes, **fields}


@pytest.fixture(params=["sim", pytest.param("card", marks=pytest.mark.gpu)])
def run(request):
    """Runs primitives/ENTRY.cu, and leaves the simulator's results in the tensors."""
    torch.manual_seed(0)

    def run_kernel(entry, *arguments, grid=(1,), maps=(), definitions="", ulps=0, **fields):
        source = Path(__file__).with_name("primitives") / f"{entry}.cu"
        text = f'{definitions}\n#line 1 "{source.name}"\n{source.read_text()}'
        cuda = _C.device_prelude_for(text) + text
        plan = plan_for(entry, arguments, maps, fields)
        if request.param == "sim":
            assert assemble(cuda).cubin
            _testing.run_cuda("sim", cuda, plan, grid, *arguments)
            return
        on_card = [argument.cuda() if torch.is_tensor(argument) else argument for argument in arguments]
        _testing.run_cuda("sim", cuda, plan, grid, *arguments)
        _testing.run_cuda("native", cuda, plan, grid, *on_card)
        for simulated, real in zip(arguments, on_card, strict=True):
            if torch.is_tensor(simulated):
                assert_agree(simulated, real.cpu(), ulps)

    return run_kernel
