"""The passes that leave ordinary IR, checked by running it on the CPU executor."""

import pytest
import torch
from products import assert_exact, ints, matmul_kernel, poisoned, product

from tilewright._testing import run_after_passes


@pytest.mark.parametrize("last", ["legalize-dots", "raise-views", "assume-unsigned"])
@pytest.mark.parametrize("denied", [(), ("view0", "view1", "view2")], ids=["raised", "general"])
def test_a_ragged_product_keeps_its_result(last, denied):
    a, b, c = ints("cpu", 200, 72), ints("cpu", 72, 144), poisoned("cpu", 200, 144, dtype=torch.float16)
    arguments = (a, b, c, 200, 144, 72, *a.stride(), *b.stride(), *c.stride(), 128, 128, 64)
    ir = run_after_passes([last], matmul_kernel, (2, 2), *arguments, denied=denied)
    assert_exact(c, product(a, b))
    assert ("load_view" in ir) == (last != "legalize-dots" and not denied)
