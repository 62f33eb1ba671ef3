"""Our code for tcgen05 has run on no card, so it keeps to what stock Triton's code and CuTe vouch for."""

import itertools
import re

import pytest
import torch
import triton
from stock import compiled
from stock_kernels import CORPUS, HAS_PAIRS, attending, pointers, with_scales

import tilewright
from tilewright import _C, _testing

TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float8_e4m3fn, torch.float8_e5m2)


def forms_in(ptx):
    """Each instruction of tcgen05 and launch control, and for a product what it says of each operand."""
    for name, operands in re.findall(r"((?:tcgen05|clusterlaunchcontrol)\.[\w.:]+)([^;]*);", ptx):
        name = re.sub(r"\.x\d+|\.shared::cluster", "", name)
        name = re.sub(
            r"\.(block\d+|scale_vec::\dX)", "", name
        )  # Two spellings. The simulator allows one size a kind.
        yield name
        if name.startswith("tcgen05.mma"):
            _, a, _, register, *_ = (operand.strip() for operand in operands.split(","))
            form = int(re.search(rf"mov\.\w+\s+{register}, (-?\d+);", ptx)[1])
            rows, in_tensor_memory = (form >> 24 & 31) * 16, a.startswith("[")
            yield f"{name} of {rows} rows, A transposed {form >> 15 & 1}, in tensor memory {in_tensor_memory}"
            yield f"{name} of {rows} rows, B transposed {form >> 16 & 1}"
            yield f"{name} with A of type {form >> 7 & 7}"
            yield f"{name} with B of type {form >> 10 & 7}"
            if "block_scale" in name:
                yield f"{name} with scales of type {form >> 23 & 1}"
                yield f"{name} with scales from bytes {form >> 29 & 3} and {form >> 4 & 3}"


def in_pair(dtype, by_k):
    """Both programs compute the same product."""
    launch = pointers(dtype, 128, 64, 32, by_k, by_k, tw_pair=True)
    launch.grid = (2,)
    return launch


def test_the_corpus_covers_each_form_that_we_emit(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TARGET", "sm_100")
    monkeypatch.setenv("TILEWRIGHT_SIM_PTX", "1")
    launches = [attending(rows, 32, 32) for rows in (64, 128)]
    for dtype, (rows, by_k) in itertools.product(TYPES, ((64, True), (128, False))):
        launches.append(pointers(dtype, rows, 32, 32, by_k, by_k))
    launches += [
        pointers(torch.float16, 64, 32, 32, False, False),
        pointers(torch.int8, 64, 32, 32, sums=torch.int32),
        pointers(torch.float16, 128, 32, 32, tw_issuer=True),
        with_scales("e4m3", 32, 128, b_kind="e5m2"),
        with_scales("e2m1", 32, 128),
        with_scales("e2m1", 32, 64, torch.float8_e4m3fn),
    ]
    launches.append(attending(128, 32, 32))
    launches[-1].keywords["tw_issue_all"] = True
    if HAS_PAIRS:  # Only then has the corpus any pair, or launch control.
        launches += [in_pair(dtype, True) for dtype in TYPES] + [in_pair(torch.bfloat16, False)]
    ours = set()
    for launch in launches:
        with tilewright.backend("sim"):
            options = dict(tw_wgmma=True) if launch.result.is_floating_point() else {}
            options |= {} if HAS_PAIRS else dict(tw_launch_control=False)
            kernel = triton.jit(launch.kernel.fn)[launch.grid](
                *launch.arguments, **launch.keywords, **options
            )
        assert launch.is_right()
        ours.update(forms_in(kernel.asm["cubin"].decode()))
    covered = {form for key in CORPUS for form in forms_in(compiled(key)[0])}
    assert len(ours) > 30
    assert ours - covered == {"tcgen05.fence::before_thread_sync", "tcgen05.fence::after_thread_sync"}


# What UMMA::make_instr_desc and UMMA::make_umma_desc of CuTe 4.2 give, for f32 sums and tiles at address 0.
FROM_CUTE = {
    "product_descriptor<128, 256, f16, f16, false, false>": 0x08400010,
    "product_descriptor<128, 128, f16, f16, false, true>": 0x08210010,
    "product_descriptor<64, 16, f16, f16, true, false>": 0x04048010,
    "product_descriptor<128, 64, bf16, bf16, true, true>": 0x08118490,
    "product_descriptor<64, 256, bf16, bf16, false, true>": 0x04410490,
    "product_descriptor<128, 32, f32, f32, false, false>": 0x08080910,
    "product_descriptor<128, 128, f8e4m3, f8e4m3, false, false>": 0x08200010,
    "product_descriptor<64, 64, f8e4m3, f8e5m2, false, false>": 0x04100410,
    "product_descriptor<128, 16, f8e5m2, f8e4m3, false, false>": 0x08040090,
}
# By the second operand's N and K in f16, and whether it is dense along K.
TILES_FROM_CUTE = {
    (128, 64, True): 0x4000404000010000,
    (128, 32, True): 0x8000402000010000,
    (128, 16, True): 0xC000401000010000,
    (256, 64, False): 0x4000404002000000,
    (128, 32, False): 0x4000404001000000,
    (64, 64, False): 0x4000404000000000,
    (32, 64, False): 0x8000402000000000,
    (16, 64, False): 0xC000401000000000,
}


def emitted_descriptor(N, K, by_k):
    launch = pointers(torch.float16, 64, N, K, b_by_k=by_k)
    with tilewright.backend("cpu"):
        ir = triton.jit(launch.kernel.fn).warmup(*launch.arguments, **launch.keywords, grid=(1,)).asm["tir"]
    options = _C.NativeOptions()
    options.sm, options.wgmma = 100, True
    call = re.search(r"u64 b = tensor_descriptor\([^,]+(.*\));", _C.compile_native(ir, "k", options).cuda)
    return f"tensor_descriptor(0{call[1]}"


@pytest.mark.parametrize("kind", ["instruction", "tile"])
def test_descriptors_equal_cutes(kind):
    wanted = FROM_CUTE
    if kind == "tile":
        wanted = {emitted_descriptor(*tile): bits for tile, bits in TILES_FROM_CUTE.items()}
        assert len(wanted) == len(TILES_FROM_CUTE)
    text = f"""
    using namespace tw;
    TW_KERNEL(32, 1) void kernel(u64* out) {{
      const u64 all[] = {{{", ".join(wanted)}}};
      TW_EACH(i, {len(wanted)}) store_global<1>(out + i, all + i, thread_index() == 0);
    }}"""
    got = torch.zeros(len(wanted), dtype=torch.uint64)
    plan = dict(entry="kernel", parameters=["ptr"], threads=32)
    _testing.run_cuda("sim", _C.device_prelude_for(text) + text, plan, (1,), got)
    assert got.tolist() == list(wanted.values())
