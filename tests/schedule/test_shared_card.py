"""A persistent grid runs each program once, however its launches meet each other and other work."""

import json

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, ints, product

on_the_card = pytest.mark.parametrize(
    "backend", [pytest.param("native", marks=pytest.mark.gpu)], indirect=True
)


@triton.jit
def counting_kernel(a, b, out, K):
    """Adds to its tile, so a program that runs twice shows as one that is skipped does."""
    rows, columns, depth = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        left = tl.load(a + rows[:, None] * K + k + depth[None, :])
        acc = tl.dot(left, tl.load(b + (k + depth[:, None]) * 64 + columns[None, :]), acc)
    tl.atomic_add(out + rows * 2, tl.sum(acc, 1), sem="relaxed")


class Counting:
    def __init__(self, device, programs, **options):
        self.a, self.b = ints(device, 64 * programs, 128), ints(device, 128, 64)
        self.out = torch.zeros(64 * programs, 2, device=device)
        self.programs, self.options = programs, options

    def __call__(self):
        counting_kernel[(self.programs,)](self.a, self.b, self.out, 128, tw_persistent=True, **self.options)

    def assert_ran(self, times):
        assert_exact(self.out[:, 0], times * product(self.a, self.b).sum(1))


@pytest.mark.parametrize("multicast", [False, True])
@pytest.mark.parametrize("seed", [0, 1], ids=["alone", "with a late block"])
def test_each_program_runs_once(device, monkeypatch, multicast, seed):
    monkeypatch.setenv("TILEWRIGHT_SIM_SEED", str(seed))
    for programs in (2, 14) if device == "cpu" else (2, 266, 3000):
        launch = Counting(device, programs, tw_multicast=multicast)
        launch(), launch()
        launch.assert_ran(2)


@on_the_card
@pytest.mark.parametrize("multicast", [False, True])
def test_streams_and_replays_that_overlap(device, multicast):
    launches = [Counting(device, 1500 + 2 * i, tw_multicast=multicast) for i in range(4)]
    streams, graphs = [torch.cuda.Stream() for _ in launches], [torch.cuda.CUDAGraph() for _ in range(2)]
    for launch, graph in zip(launches, graphs, strict=False):
        with torch.cuda.graph(graph, stream=streams[-1]):
            launch()
    torch.cuda.synchronize()
    for stream in streams:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)  # So that all four have work waiting.
    for _ in range(50):
        for start, stream in zip([graph.replay for graph in graphs] + launches[2:], streams, strict=True):
            with torch.cuda.stream(stream):
                start()
    torch.cuda.synchronize()
    for launch in launches:
        launch.assert_ran(50)


@on_the_card
def test_torchs_carve_out_leaves_sms_free(device, tmp_path):
    launch = Counting(device, 3000)
    launch()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for sms in (12, None):
            torch._C._set_sm_carveout_experimental(sms)
            launch()
        torch.cuda.synchronize()
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    carved, whole = (event["args"]["grid"][0] for event in events if event.get("cat") == "kernel")
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    assert carved * sms == whole * (sms - 12)
    launch.assert_ran(3)
