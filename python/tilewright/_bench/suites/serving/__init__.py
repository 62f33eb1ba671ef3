"""The Triton kernels of vLLM 0.24.0 and SGLang 0.5.12, unmodified and with their own configs."""

import sys

from tilewright._bench.suites.serving import attention, experts, libraries, linear, recurrent, rows
from tilewright._errors import UserError

_ALL = experts.CASES | attention.CASES | linear.CASES | recurrent.CASES | rows.CASES
_INSTALL = "pip install --no-deps vllm==0.24.0 sglang==0.5.12.post1 einops"

if "vllm" not in libraries.INSTALLED:
    raise UserError(f"the serving suite needs vLLM's Python files. To get them, run: {_INSTALL}")
CASES = {
    name: case
    for name, case in _ALL.items()
    if "sglang" in libraries.INSTALLED or not name.startswith("sgl_")
}
if len(CASES) < len(_ALL):
    print(f"SGLang is not installed, so its {len(_ALL) - len(CASES)} cases are left out", file=sys.stderr)
libraries.stub_the_rest()
