"""Kernels for launchers that are not ours: AOTInductor's, cpp_wrapper's and that of triton.tools.compile."""

import ctypes
import re
import subprocess
import types

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import (
    check_product,
    compile_add_one,
    new_add_one,
    new_product,
    output_of,
    product_operands,
)
from triton.backends.nvidia.driver import include_dirs, library_dirs
from triton.tools.compile import CompileArgs, compile_kernel
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright
from tilewright import _C
from tilewright._cli.demo_kernel import matmul


def compile_product(**options):
    return new_product().warmup(torch.half, torch.half, torch.float32, 136, 128, 64, grid=(1,), **options)


PARAMETER_BYTES = [8, 8, 8, 4, 4, 8, 8]
"""Those of `product`, then stock's two scratch pointers."""


def test_it_takes_the_users_parameters_and_needs_no_host():
    with tilewright.backend("native"):
        ours, plain = compile_product(), compile_product(tw_stock_abi=True)
    assert ours.metadata.tw_plan["tensor_maps"]
    assert not hasattr(ours.metadata, "profile_scratch_size")
    (described,) = _C.read_cubin(plain.asm["cubin"], "it")["kernels"]
    assert (described["name"], described["parameter_bytes"]) == (plain.metadata.name, PARAMETER_BYTES)
    assert described["max_threads"] == 32 * plain.metadata.num_warps
    assert (plain.metadata.global_scratch_size, plain.metadata.profile_scratch_size) == (0, 0)
    assert "wgmma" in plain.asm["ptx"]
    assert "cp.async" in plain.asm["ptx"]


@pytest.mark.parametrize("backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True)
def test_one_binary_is_right_for_any_arguments(device, launches):
    kernel = new_product()
    for pitch in (136, 131):
        check_product(kernel, device, pitch, tw_stock_abi=True)
    assert [launch["variant"] for launch in launches()] == ["default"] * 2


@pytest.mark.parametrize("options", [{"tw_tma": True}, {"tw_persistent": True}, {"tw_backend": "tileir"}])
def test_what_needs_our_launcher_is_refused_by_name(options):
    name = next(iter(options)).replace("tw_backend", "tw_stock_abi")
    with tilewright.backend("native"), pytest.raises(tilewright.UnsupportedError, match=f"{name}=True"):
        compile_product(tw_stock_abi=True, **options)


def test_a_descriptor_from_the_host_leaves_the_kernel_to_stock():
    @triton.jit
    def clear(tiles):
        tiles.store([0, 0], tl.zeros((16, 16), tl.float32))

    tiles = TensorDescriptor.from_tensor(torch.ones(16, 16), [16, 16])
    with tilewright.backend("native"):
        metadata = clear.warmup(tiles, grid=(1,), tw_stock_abi=True).metadata
    assert (metadata.tw_backend, metadata.tw_fell_back) == ("triton", True)
    assert "TensorDescriptor" in metadata.tw_stock_reason


@triton.jit
def gather_and_sum(x, y, start, period, WIDTH: tl.constexpr):
    at = start + tl.program_id(0) * 256 + tl.arange(0, 256)
    total = tl.load(x + at % period) + at // 32
    for step in range(-WIDTH, WIDTH, 256):
        total += tl.load(x + (step + tl.arange(0, 256)) % 96)
    tl.store(y + at - start, total)


@pytest.mark.parametrize("backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True)
def test_the_kernel_tests_signs_itself_and_so_keeps_its_vectors(device):
    x, y = torch.arange(-1024.0, 1024, device=device), torch.zeros(1024, device=device)
    for start, period in ((0, 48), (-512, 48), (-400, -48), (16, -48)):
        gather_and_sum[(4,)](x[1024:], y, start, period, 512, num_warps=2, tw_stock_abi=True)
        at = start + torch.arange(1024, device=device)
        rest = torch.arange(-512, 512, device=device).fmod(96).view(4, 256).sum(0).repeat(4)
        assert torch.equal(y, (at.fmod(period) + at.div(32, rounding_mode="trunc") + rest).float())
    with tilewright.backend("native"):
        no_loop = gather_and_sum.warmup(x, y, 0, 48, 0, grid=(1,), num_warps=2, tw_stock_abi=True)
    assert re.search(r"ld\.global\S*\.v4", no_loop.asm["ptx"])


def test_a_product_whose_vectors_need_a_guard_is_left_to_stock():
    with tilewright.backend("native"):
        kernel = matmul.warmup(*[torch.half] * 3, *[256] * 6, 64, 64, 32, grid=(1,), tw_stock_abi=True)
    assert (kernel.metadata.tw_backend, kernel.metadata.tw_fell_back) == ("triton", True)
    assert re.search(r"demo_kernel.py:\d+: .* % or //", kernel.metadata.tw_stock_reason)


def test_inductor_asks_for_it_and_packages_nothing_else():
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    def options(store_cubin):
        tuner = types.SimpleNamespace(
            fn=new_add_one(), inductor_meta={"store_cubin": store_cubin}, device_props=torch.device("cuda")
        )
        meta = {"num_warps": 4, "num_stages": 3, "debug": False}
        return CachingAutotuner._create_compile_options(tuner, triton.Config({}), meta)

    with tilewright.backend("native"):
        assert options(store_cubin=True) == options(store_cubin=False) | {"tw_stock_abi": True}
        with pytest.raises(
            tilewright.UnsupportedError, match="add_one was compiled for Tilewright's launcher"
        ):
            CachingAutotuner.save_gpu_kernel(None, 0, types.SimpleNamespace(bin=compile_add_one()))


def tritons_c_output(folder, warps):
    source = folder / "kernels.py"
    source.write_text("from plugin_kernels import new_product\nproduct = new_product()\n")
    signature = "*fp16:16, *fp16:16, *fp32:16, i32, i32:16, 64"
    arguments = CompileArgs(
        str(source), "product", signature, grid="1,1,1", num_warps=warps, out_path=folder / "product"
    )
    name, files = compile_kernel(arguments)
    return name, next(file for file in files if file.suffix == ".c")


@pytest.mark.parametrize(("backend", "warps"), [("native", 1), ("cpu", 4), ("auto", 8)], indirect=["backend"])
def test_tritons_own_compiler_tool_gets_the_block_that_it_launches(tmp_path, backend, warps):
    text = tritons_c_output(tmp_path, warps)[1].read_text()
    cubin = bytes.fromhex("".join(re.findall(r"0x(\w\w)", text)))
    (described,) = _C.read_cubin(cubin, "it")["kernels"]
    assert (described["name"], described["max_threads"]) == ("product", 32 * warps)
    assert described["parameter_bytes"] == PARAMETER_BYTES


@pytest.mark.gpu
@pytest.mark.parametrize("warps", [1, 4, 8])
def test_tritons_c_output_runs_a_product(tmp_path, warps):
    with tilewright.backend("native"):
        name, file = tritons_c_output(tmp_path, warps)
    folders = [f"-I{include_dirs[0]}", *(f"-L{folder}" for folder in library_dirs())]
    subprocess.run(
        ["cc", "-shared", "-fPIC", *folders, file, "-l:libcuda.so.1", "-o", tmp_path / "a.so"], check=True
    )
    launch = getattr(ctypes.CDLL(str(tmp_path / "a.so")), name)
    for pitch in (136, 131):
        a, b, c = product_operands("cuda", pitch)
        assert launch(None, *(ctypes.c_uint64(each.data_ptr()) for each in (a, b, c)), pitch, 128) == 0
        assert torch.equal(c, a.float() @ b.float())


@pytest.mark.gpu
@pytest.mark.parametrize(
    "compiled",
    [
        "torch.compile(model, options={'cpp_wrapper': True})",
        "aoti_load_package(aoti_compile_and_package(torch.export.export(model, (a, b), strict=True)))",
    ],
    ids=["cpp_wrapper", "AOTInductor"],
)
def test_inductors_c_launcher_runs_our_cubins(tmp_path, compiled):
    script = f"""
        import torch
        from plugin_kernels import new_product, product_operands
        from torch._inductor import aoti_compile_and_package, aoti_load_package, config
        product = new_product()
        # Each of these three would take a good part of a minute.
        config.cpp.vec_isa_ok = config.cpp_cache_precompile_headers = False
        config.aot_inductor.precompile_headers = False

        class Model(torch.nn.Module):
            def forward(self, a, b):
                c = torch.empty(64, 64, device=a.device)
                product[(1,)](a, b, c, a.stride(0), 128, 64)
                return c * 2 + 1

        model, (a, b, _) = Model(), product_operands("cuda", 131)
        assert torch.equal({compiled}(a, b), a.float() @ b.float() * 2 + 1)
    """
    log, cache = tmp_path / "log", tmp_path / "cache"
    output_of(
        tmp_path, script, TILEWRIGHT="native", TILEWRIGHT_LOG=str(log), TORCHINDUCTOR_CACHE_DIR=str(cache)
    )
    assert set(re.findall(r'"backend":"(\w+)"', log.read_text())) == {"native"}
