"""The backend auto: what it tries, what it chooses and what it remembers."""

import json
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import check_add_one, check_product, compile_add_one, new_add_one, new_product, output_of
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright
from tilewright._tileir import assembler
from tilewright._trials import choices, router
from tilewright._trials.candidates import Recipe


def own(launches):
    return [line for line in launches() if line["trial"] is None]


def add_one(kernel, device, n):
    x = torch.arange(float(n), device=device)
    y = torch.zeros_like(x)
    compiled = kernel[(triton.cdiv(n, 64),)](x, y, n, 64)
    assert torch.equal(y, x + 1)
    return compiled.metadata.tw_backend


def test_the_fastest_wins_in_each_shape_class_and_is_logged(auto, speeds, device, first, rival, launches):
    kernel = new_add_one()
    speeds[rival] = 50
    assert add_one(kernel, device, 100) == rival
    speeds[rival] = 200
    assert [add_one(kernel, device, n) for n in (120, 1000, 100)] == [rival, first, rival]
    lines = own(launches)
    assert [(line["requested"], line["backend"]) for line in lines] == [
        ("auto", name) for name in (rival, rival, first, rival)
    ]
    assert lines[0]["choice"]["winner"] == rival
    assert lines[0]["choice"]["source"] == "measured"
    assert lines[0]["choice"]["microseconds"] == {first: 100, rival: 50}
    assert {line["trial"] for line in launches()} == {None, "auto"}


def test_noise_does_not_unseat_the_first_candidate(auto, speeds, device, first, rival):
    speeds[rival] = 99
    assert add_one(new_add_one(), device, 100) == first


@pytest.mark.parametrize("rival_time", [50, 200])
def test_after_the_choice_launches_stay_out_of_python(auto, speeds, device, monkeypatch, rival, rival_time):
    kernel = new_add_one()
    speeds[rival] = rival_time
    winner = add_one(kernel, device, 100)
    monkeypatch.delattr(router.Router, "launch_slowly")
    assert [add_one(kernel, device, n) for n in (100, 101)] == [winner] * 2


def test_a_stored_choice_needs_no_trial(auto, speeds, device, rival, launches):
    speeds[rival] = 50
    add_one(new_add_one(), device, 100)
    earlier = len(launches())
    speeds[rival] = 200
    assert add_one(new_add_one(), device, 100) == rival
    assert [line["choice"]["source"] for line in launches()[earlier:]] == ["stored"]


@pytest.mark.parametrize("damage", [lambda text: text[:40], lambda text: text.replace(": 1,", ": 2,", 1)])
def test_a_damaged_choice_is_measured_again(
    auto, speeds, device, first, rival, damage, monkeypatch, tmp_path
):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))  # Other workers write choices to the run's cache.
    speeds[rival] = 50
    add_one(new_add_one(), device, 100)
    (file,) = tmp_path.glob("*/*.choice.json")
    file.write_text(damage(file.read_text()))
    speeds[rival] = 200
    with pytest.warns(UserWarning, match="measures again"):
        assert add_one(new_add_one(), device, 100) == first
    assert json.loads(file.read_text())["backend"] == first


def test_a_choice_that_another_process_stored_meanwhile_is_adopted(auto, speeds, device, rival, monkeypatch):
    measure = router.measure

    def while_another_measures(*arguments):
        monkeypatch.setattr(router, "measure", measure)
        speeds[rival] = 50
        add_one(new_add_one(), device, 100)
        speeds[rival] = 200
        return measure(*arguments)

    monkeypatch.setattr(router, "measure", while_another_measures)
    assert add_one(new_add_one(), device, 100) == rival


def test_the_stored_format_opens():
    choice = choices.parse((Path(__file__).parents[1] / "formats" / "choice.1.json").read_bytes())
    assert choice.winner == Recipe("native", (("multicast", False),))
    assert choice.microseconds[str(choice.winner)] == min(choice.microseconds.values())


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU the rival is stock, which is the reference")
def test_a_fast_wrong_candidate_loses(auto, speeds, miscompile, device, first, rival, launches):
    speeds[rival] = 1
    with pytest.warns(UserWarning, match=f"will not run add_one on {rival}.*y differs in 100 elements"):
        assert add_one(new_add_one(), device, 100) == first
    assert list(own(launches)[0]["choice"]["dropped"]) == [rival]


def test_a_kernel_that_updates_in_place_runs_once(auto, device, launches):
    x = torch.arange(100.0, device=device)
    new_add_one()[(2,)](x, x, 100, 64)
    assert torch.equal(x, torch.arange(1.0, 101.0, device=device))
    assert own(launches)[0]["choice"]["source"] == "measured"


@triton.jit
def append(views, count, out, STRIDE: tl.constexpr):
    """It reads by one view what it stored by another. Run on its own results, it would write past `out`."""
    written, read = views
    i = tl.arange(0, 16)
    tl.store(written + (i + 1) * STRIDE, i.to(tl.float32))
    tl.debug_barrier()
    tl.store(out + tl.atomic_add(count, 1), tl.sum(tl.load(read + i * STRIDE)))


def test_views_keep_their_aliasing_and_each_run_starts_from_the_same_data(
    auto, device, launches, monkeypatch
):
    from tilewright._trials import trial

    sums = []
    result_of = trial._result_of
    monkeypatch.setattr(trial, "_result_of", lambda region: sums.append(result_of(region)) or sums[-1])
    table = torch.full((20, 3), -1.0, device=device)
    count, out = torch.zeros(1, dtype=torch.int32, device=device), torch.zeros(1, device=device)
    append[(1,)]((table[1:, 1], table[2:, 1]), count, out, 3)
    assert (count.item(), out.item()) == (1, 120)
    assert (table[:, 0] == -1).all()
    assert own(launches)[0]["choice"]["source"] == "measured"
    assert [120] in [each.view(torch.float32).tolist() for each in sums]


def test_descriptors_are_copied_and_their_shapes_are_in_the_class(auto, device, launches):
    @triton.jit
    def double(rows):
        rows.store([0, 0], rows.load([0, 0]) * 2)

    for height in (8, 64):
        x = torch.ones(height, 16, device=device)
        double[(1,)](TensorDescriptor.from_tensor(x, [8, 16]))
        assert x.sum() == (height + 8) * 16
    assert [line["choice"]["source"] for line in own(launches)] == ["measured"] * 2
    assert [line["trial"] for line in launches()][-2] == "auto"


@triton.jit
def through_a_table(table):
    pointer = tl.load(table).to(tl.pointer_type(tl.int32))
    tl.store(pointer, tl.load(pointer) + 1)


@triton.jit
def under_a_lock(lock, total):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total, tl.load(total) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_what_cannot_be_repeated_is_skipped_with_its_reason(auto, device, first, launches, monkeypatch):
    total, lock = (torch.zeros(1, dtype=torch.int32, device=device) for _ in range(2))
    through_a_table[(1,)](torch.tensor([total.data_ptr()], device=device))
    under_a_lock[(1,)](lock, total)
    assert total.item() == 2
    monkeypatch.setenv("TILEWRIGHT_TRIAL_MB", "1")
    add_one(new_add_one(), device, 1 << 19)
    assert {(line["backend"], line["choice"]["source"]) for line in launches()} == {(first, "skipped")}
    reasons = [line["choice"]["reason"] for line in launches()]
    assert all(word in reason for word, reason in zip(("pointer", "wait", "2 MiB"), reasons, strict=True))


def test_a_capture_gets_no_trial_but_the_next_launch_does(auto, device, launches, monkeypatch):
    kernel = new_add_one()
    with monkeypatch.context() as patch:
        patch.setattr(router, "is_capturing", lambda _: True)
        add_one(kernel, device, 100)
    assert [line["choice"]["reason"] for line in launches()] == ["a CUDA graph is being captured"]
    add_one(kernel, device, 100)
    assert launches()[-1]["choice"]["source"] == "measured"


def test_a_winner_that_refuses_a_later_launch_gives_way(auto, speeds, device, first, rival, monkeypatch):
    kernel = new_add_one()
    speeds[rival] = 50
    add_one(kernel, device, 100)
    (routed,) = (each.run for each in next(iter(kernel.device_caches.values()))[0].values())
    ((shape, (winner, choice)),) = routed._choices.items()

    def refuse(*_):
        raise tilewright.UnsupportedError("no such variant")

    routed._route(shape, type(winner)(winner.recipe, refuse, winner.function, winner.kernel), choice)
    with pytest.warns(UserWarning, match="refused a later launch: no such variant"):
        assert add_one(kernel, device, 100) == first
    assert add_one(kernel, device, 100) == first


def test_a_kernel_without_its_python_is_tried_too(auto, speeds, device, rival, launches, tmp_path):
    file = tmp_path / "add_one.ttir"
    file.write_text(new_add_one().warmup(torch.float32, torch.float32, 100, 64, grid=(2,)).asm["ttir"])
    speeds[rival] = 50
    x = torch.zeros(100, device=device)
    triton.compile(str(file))[(2, 1, 1)](x, x, 100)
    assert (x == 1).all()
    assert own(launches)[0]["backend"] == rival


@pytest.mark.skipif(assembler.find() is None, reason="needs tileiras")
def test_tileir_can_win_once_its_cubin_is_in_the_store(
    speeds, device, first, launches, monkeypatch, tmp_path
):
    monkeypatch.setattr(router, "rival_backends", lambda _: ["tileir"])
    monkeypatch.setenv("TILEWRIGHT_TILE_STORE", str(tmp_path / "store"))
    speeds["tileir"] = 50
    with tilewright.backend("auto"):
        monkeypatch.setenv("TILEWRIGHT_TILE_RECORD", "1")
        assert add_one(new_add_one(), device, 100) == first
        assert "only recorded" in launches()[-1]["choice"]["dropped"]["tileir"]
        monkeypatch.delenv("TILEWRIGHT_TILE_RECORD")
        assert add_one(new_add_one(), device, 100) == "tileir"


def test_the_variable_selects_it(tmp_path, device):
    script = f"""
        from plugin_kernels import check_add_one, new_add_one
        print(check_add_one(new_add_one(), "{device}", BLOCK=64).metadata.tw_backend)
    """
    log = tmp_path / "log"
    (backend,) = output_of(tmp_path, script, TILEWRIGHT="auto", TILEWRIGHT_LOG=str(log))
    line = json.loads(log.read_text().splitlines()[-1])
    assert (line["requested"], line["backend"], line["choice"]["winner"]) == ("auto", backend, backend)
    assert line["choice"]["reason"] == (None if device == "cuda" else "there is no GPU")


@pytest.mark.gpu
def test_stock_is_the_reference(auto, speeds, miscompile, launches):
    x, y = torch.zeros(100, device="cuda"), torch.zeros(100, device="cuda")
    with pytest.warns(UserWarning, match="will not run add_one on native"):
        assert new_add_one()[(2,)](x, y, 100, 64).metadata.tw_backend == "triton"


@pytest.mark.gpu
def test_a_real_capture_replays_once_on_any_stream(auto, launches):
    kernel, graph, x = new_add_one(), torch.cuda.CUDAGraph(), torch.zeros(100, device="cuda")
    with torch.cuda.graph(graph):
        kernel[(2,)](x, x, 100, 64)
    graph.replay()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    kernel.warmup(x, x, 100, 64, grid=(2,))[(2, 1, 1)](x, x, 100, 64, stream=stream.cuda_stream)
    stream.synchronize()
    assert (x == 2).all()
    assert [line["choice"]["source"] for line in own(launches)] == ["skipped", "measured"]


@pytest.mark.gpu
def test_a_trial_leaves_no_memory_allocated(auto):
    before = torch.cuda.memory_allocated()
    add_one(new_add_one(), "cuda", 1 << 20)
    assert torch.cuda.memory_allocated() == before


@pytest.mark.gpu
def test_what_native_refuses_goes_to_stock(auto, launches):
    assert check_add_one(new_add_one(), "cuda", BLOCK=64, ptx_version=84).metadata.tw_backend == "triton"
    assert (launches()[0]["requested"], "ptx_version" in launches()[0]["stock_reason"]) == ("auto", True)


@pytest.mark.gpu
def test_an_autotuner_compiles_both_candidates_of_each_config_ahead(auto, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", "2")
    hits = []
    configs = [triton.Config({"BLOCK": size}, num_stages=7) for size in (32, 64)]
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
        check_add_one(triton.autotune(configs, key=[])(new_add_one()), "cuda")
    assert hits == [False] * 4 + [True] * 2


@pytest.mark.gpu
def test_inductors_kernels_are_tried(auto, launches):
    x = torch.randn(256, 1000, device="cuda")
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(lambda x: (2 * x).softmax(1))(x), (2 * x).softmax(1))
    assert {"native", "triton"} == set(own(launches)[-1]["choice"]["microseconds"])


@pytest.mark.gpu
def test_a_plan_can_be_chosen_by_measurement(speeds, launches, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TUNE_PLANS", "1")
    speeds["native tw_specialize=False"] = 50
    with tilewright.backend("native"):
        kernel = new_product()
        assert check_product(kernel, "cuda", 136).metadata.tw_specialize is False
        check_product(kernel, "cuda", 131)
    line = own(launches)[0]
    assert (line["requested"], line["choice"]["winner"]) == ("native", "native tw_specialize=False")


def test_other_plans_are_those_that_change_the_code_and_that_the_user_left_open():
    from tilewright._trials.candidates import Candidates

    def plans(kernel):
        return [str(recipe) for recipe in Candidates(kernel.src, kernel.metadata, None, 0).other_plans()]

    def product(**options):
        types = (torch.float16, torch.float16, torch.float32)
        return new_product().warmup(*types, 136, 128, 128, grid=(1,), **options)

    with tilewright.backend("native"):
        assert {"native tw_specialize=False", "native tw_persistent=False"} <= set(plans(product()))
        assert not [plan for plan in plans(product(tw_persistent=True)) if "persistent" in plan]
        assert [plan for plan in plans(compile_add_one()) if plan.endswith("False")] == [
            "native tw_merge=False"
        ]
