"""What a script needs to take the GPU's path on a machine that has none."""

import functools
import os
import subprocess
from pathlib import Path

import pytest
import torch
from triton.backends.nvidia.driver import include_dirs

needs_no_gpu = pytest.mark.skipif(
    torch.cuda.is_available(), reason="the tests marked gpu use the real driver"
)

PRETEND = """
    import functools, threading, torch, triton, tilewright
    from plugin_kernels import check_add_one, compile_add_one, new_add_one, new_product, product_operands

    torch.cuda.is_available = lambda: True
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = lambda device: (9, 0)
    torch._C._cuda_getCurrentRawStream = lambda device: 7
    print = functools.partial(print, flush=True)
    x = torch.zeros(100)
"""


@functools.cache
def stand_in_variables():
    """The variables under which a process finds stand_in_driver.c as its driver."""
    folder = Path(os.environ["TRITON_CACHE_DIR"], f"driver-{os.getpid()}")
    folder.mkdir(parents=True)
    source = Path(__file__).with_name("stand_in_driver.c")
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{include_dirs[0]}"]
    subprocess.run(["cc", *flags, source, "-o", folder / "libcuda.so.1"], check=True)
    return {"LD_LIBRARY_PATH": str(folder), "TRITON_LIBCUDA_PATH": str(folder)}
