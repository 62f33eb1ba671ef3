"""A running program's new shapes are served by a compiled variant, while their own compiles."""

import json

import pytest
from plugin_kernels import check_product, new_product, output_of
from stand_in_gpu import PRETEND, needs_no_gpu, stand_in_variables

from tilewright._plugin.variants import catch_up

ALIGNED, ODD = 136, 131
SERVER = """
    import os, time
    from tilewright._plugin.variants import catch_up

    def note(metadata, cache_hit, **_):
        thread = "here" if threading.current_thread() is threading.main_thread() else "behind"
        print(f"{'found' if cache_hit else 'compiled'}:{metadata['tw_denied'] or 'first'}:{thread}")

    def settle():
        for thread in threading.enumerate():
            if thread.name == "tilewright-variants":
                thread.join()

    def launch(pitch):
        kernel[(1,)](*product_operands("cpu", pitch), pitch, 128, 64, tw_specialize=True)

    triton.knobs.compilation.listener = note
    kernel = new_product()
"""


@pytest.fixture
def serve(tmp_path):
    """Gives what was compiled and in which thread, and the variant of each launch."""

    def serve(script, **variables):
        log = tmp_path / "log.jsonl"
        log.unlink(missing_ok=True)
        variables |= dict(TILEWRIGHT="1", TILEWRIGHT_BACKGROUND_VARIANTS="1", TILEWRIGHT_LOG=str(log))
        variables |= stand_in_variables() | dict(STAND_IN_QUIET="1", TRITON_CACHE_DIR=str(tmp_path / "cache"))
        events = output_of(tmp_path, PRETEND + SERVER + script, **variables)
        return events, [json.loads(line)["variant"] for line in log.read_text().splitlines()]

    return serve


@needs_no_gpu
def test_the_general_variant_stands_in_until_a_shape_has_returned_and_a_cache_needs_none(serve):
    script = """
    launch(136), settle()
    launch(131), launch(133), settle()
    print("returns")
    launch(131), settle()
    launch(135), launch(136)
    """
    events, variants = serve(script)
    assert events == ["compiled:first:here", "compiled:all:behind", "returns", "compiled:view0:behind"]
    assert variants == ["default", *["without:all"] * 3, "without:view0", "default"]
    events, variants = serve(script)
    assert not [event for event in events if event.startswith("compiled")]
    assert variants == ["default", *["without:view0"] * 4, "default"]


@needs_no_gpu
def test_a_capture_and_a_benchmark_get_their_own_variant_and_a_fork_and_the_end_are_safe(serve):
    script = """
    launch(136)
    if (child := os.fork()) == 0:  # It compiles, so it would hang on a lock that it had inherited.
        triton.knobs.compilation.listener = None
        os._exit(0 if compile_add_one() else 1)
    assert os.waitpid(child, 0)[1] == 0
    settle()
    launch(131), catch_up(), launch(131)

    kernel = triton.jit(kernel.fn, do_not_specialize=["pitch", "K"])
    launch(136), settle()
    triton.runtime.driver.active.get_current_stream = lambda device: 9
    launch(131)

    kernel = triton.jit(kernel.fn, do_not_specialize=["pitch"], do_not_specialize_on_alignment=["c"])
    launch(136)
    """
    events, variants = serve(script)
    assert variants == ["default", "without:all", "without:view0", "default", "without:view0", "default"]
    assert events.count("compiled:view0:here") == 2


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_a_stand_in_is_right_on_the_card(device, launches, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_BACKGROUND_VARIANTS", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    kernel = new_product()
    check_product(kernel, device, ALIGNED, tw_specialize=True).run._variants.precompile("all")
    check_product(kernel, device, ODD, tw_specialize=True)
    catch_up()
    check_product(kernel, device, ODD, tw_specialize=True)
    assert [launch["variant"] for launch in launches()] == ["default", "without:all", "without:view0"]
