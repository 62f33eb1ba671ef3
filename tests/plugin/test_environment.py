"""What the environment variables do to a new process."""

import json

import pytest
import torch
from plugin_kernels import output_of, run_script

LAUNCH = """
    from plugin_kernels import check_add_one, new_add_one
    import triton
    print("imported")
    device = triton.runtime.driver.active.get_active_torch_device()
    print(check_add_one(new_add_one(), device, BLOCK=64).metadata.tw_backend)
"""


@pytest.mark.parametrize("variables", [{}, {"TILEWRIGHT": "0", "ENABLE_TILE": "1"}], ids=["unset", "zero"])
def test_off_leaves_triton_alone(tmp_path, variables):
    script = """
        import sys, triton
        print(triton.backends.backends["nvidia"].compiler.__name__, "cpu" in triton.backends.backends)
        print([name for name in sys.modules if name.startswith(("tilewright._plugin", "tilewright._C"))])
    """
    assert output_of(tmp_path, script, **variables) == ["CUDABackend", "False", "[]"]


def test_one_chooses_by_whether_there_is_a_gpu(tmp_path):
    expected = "native" if torch.cuda.is_available() else "cpu"
    assert output_of(tmp_path, LAUNCH, TILEWRIGHT="1") == ["imported", expected]


def test_a_name_chooses_that_backend(tmp_path):
    assert output_of(tmp_path, LAUNCH, TILEWRIGHT="sim") == ["imported", "sim"]


def test_importing_triton_loads_neither_torch_nor_the_compiler(tmp_path):
    script = """
        import sys, triton
        print(triton.backends.backends["nvidia"].compiler.__module__.partition(".")[0])
        print("torch" in sys.modules, "tilewright._C" in sys.modules)
    """
    assert output_of(tmp_path, script, TILEWRIGHT="1") == ["tilewright", "False", "False"]


def test_a_bad_value_fails_the_launch_and_not_the_import(tmp_path):
    message = "no backend 'natvie'. Use one of: 0, 1, native, tileir, cpu, sim, triton, auto"
    process = run_script(tmp_path, LAUNCH, TILEWRIGHT="natvie")
    assert process.stdout.split() == ["imported"]
    assert message in process.stderr.splitlines()[-1]


def test_setting_it_too_late_is_an_error_that_names_it(tmp_path):
    script = """
        import os, pytest, tilewright
        from plugin_kernels import check_add_one, new_add_one
        os.environ["TILEWRIGHT"] = "sim"
        with pytest.raises(tilewright.UserError, match="TILEWRIGHT was set after `import triton`"):
            check_add_one(new_add_one(), BLOCK=64)
        with tilewright.backend("cpu"):
            print(check_add_one(new_add_one(), BLOCK=64).metadata.tw_backend)
    """
    assert output_of(tmp_path, script) == ["cpu"]


def test_a_block_may_come_before_the_import_and_overrides_the_variable(tmp_path):
    script = """
        import tilewright
        with tilewright.backend("sim"):
            from plugin_kernels import check_add_one, new_add_one
            kernel = new_add_one()
            print(check_add_one(kernel, BLOCK=64).metadata.tw_backend)
        print(check_add_one(kernel, BLOCK=64).metadata.tw_backend)
    """
    assert output_of(tmp_path, script, TILEWRIGHT="cpu") == ["sim", "cpu"]


def test_after_a_block_stock_compiles_exactly_as_before(tmp_path):
    script = """
        import triton, tilewright
        from plugin_kernels import check_add_one, new_add_one
        from triton.backends.compiler import GPUTarget

        def compile_with_stock():
            signature = {"x": "*fp32", "y": "*fp32", "n": "i32", "BLOCK": "constexpr"}
            source = triton.compiler.ASTSource(new_add_one(), signature, {"BLOCK": 64})
            kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32))
            return kernel.hash, kernel.metadata._fields, sorted(triton.backends.backends)

        before = compile_with_stock()
        with tilewright.backend("cpu"):
            check_add_one(new_add_one(), BLOCK=64)
        print(compile_with_stock() == before)
    """
    assert output_of(tmp_path, script) == ["True"]


@pytest.mark.gpu
def test_the_log_alone_only_observes(tmp_path):
    script = """
        from plugin_kernels import check_add_one, new_add_one
        print(hasattr(check_add_one(new_add_one(), "cuda", BLOCK=64).metadata, "tw_backend"))
    """
    assert output_of(tmp_path, script, TILEWRIGHT_LOG=str(tmp_path / "log")) == ["False"]
    line = json.loads((tmp_path / "log").read_text())
    assert (line["kernel"], line["requested"], line["backend"]) == ("add_one", "triton", "triton")


def test_relative_paths_are_anchored_at_import(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [f"TILEWRIGHT_{name}" for name in ("LOG", "VERIFY_DIR", "TILE_STORE", "TILEIRAS")]
    script = f"""
        import os, tilewright
        os.chdir("/")
        os.system("printenv {" ".join(paths)} TILEWRIGHT_NCU")
    """
    found = output_of(tmp_path, script, **dict.fromkeys(paths, "a/b"), TILEWRIGHT_NCU="ncu")
    assert found == [str(tmp_path / "a/b")] * 4 + ["ncu"]
