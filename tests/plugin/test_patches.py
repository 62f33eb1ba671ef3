"""The table of names that we replace is complete, and a failed probe turns its feature off."""

import json

from plugin_kernels import output_of

from tilewright._cli.main import main


def test_doctor_probes_every_name(capsys):
    main(["doctor", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert [patch for patch in report["patches"] if patch["off"]] == []
    assert "triton.runtime.jit.JITFunction.run" in {patch["name"] for patch in report["patches"]}


def test_nothing_is_replaced_that_the_table_lacks(tmp_path):
    script = """
        import os, sys, torch, triton, tilewright
        import torch._inductor.codegen.wrapper
        from plugin_kernels import check_add_one, new_add_one

        def functions():
            found = {}
            for name, module in list(sys.modules.items()):
                if name.startswith(("triton.", "torch._inductor.", "torch.utils._triton")):
                    classes = [v for v in vars(module).values() if type(v) is type and v.__module__ == name]
                    for path, owner in [("", module), *((f"{kind.__name__}.", kind) for kind in classes)]:
                        found |= {f"{name}:{path}{key}": value for key, value in vars(owner).items()}
            return {name: v for name, v in found.items() if callable(v) or hasattr(v, "__get__")}

        before = functions()
        os.environ["TILEWRIGHT_OPTIONS"] = "add_one: tw_tma=False"
        with tilewright.backend("cpu"), tilewright.backend("tileir"), tilewright.backend("cpu"):
            check_add_one(new_add_one(), BLOCK=64)
            after = functions()
        modules = {name.partition(":")[0] for name in before}
        changed = {name for name in after if after[name] is not before.get(name)}
        changed = {name for name in changed if name.partition(":")[0] in modules}

        from tilewright._plugin.patches import FEATURES
        print(len(changed), *changed.difference(*(feature.names for feature in FEATURES)))
    """
    count, *unlisted = output_of(tmp_path, script)
    assert (int(count) > 15, unlisted) == (True, [])


def test_features_are_off_where_a_release_differs_and_say_so(tmp_path):
    script = """
        import os, warnings, pytest, torch, triton, tilewright
        from plugin_kernels import check_add_one, compile_add_one, new_add_one
        from torch._inductor import codecache, config
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner
        from triton.compiler import compiler

        manager, run = compiler.get_cache_manager, triton.JITFunction.run
        compiler.get_cache_manager = lambda digest: manager(digest)
        triton.JITFunction.run = lambda *arguments, **keywords: run(*arguments, **keywords)
        del codecache.CacheBase.get_system, CachingAutotuner._create_compile_options
        def untouched():
            return compiler.get_cache_key, triton.JITFunction.__getitem__, CachingAutotuner.save_gpu_kernel
        before = untouched()

        with warnings.catch_warnings(record=True) as caught, tilewright.backend("cpu"):
            check_add_one(new_add_one(), BLOCK=64)
            signature = compile_add_one().src.signature
            kernel = triton.compile(compiler.ASTSource(new_add_one(), signature, {"BLOCK": 64}))
            with config.patch(cpp_wrapper=True), pytest.raises(tilewright.UserError, match="AOTInductor"):
                kernel._init_handles()
            os.environ["TRITON_KERNEL_DUMP"] = "1"
            with pytest.raises(tilewright.UserError, match="dumps and overrides are errors"):
                check_add_one(new_add_one(), BLOCK=32)
        assert untouched() == before and torch.compiler.config.force_disable_caches
        said = [str(each.message) for each in caught if "Tilewright" in str(each.message)]
        print(*sorted(message.split(":")[0].split(".")[-1] for message in said))
    """
    assert output_of(tmp_path, script) == [
        "_create_compile_options",
        "get_cache_manager",
        "get_system",
        "run",
    ]
