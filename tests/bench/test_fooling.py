"""Workloads that would get a figure without earning it. Each is excluded, for the right reason."""

import dataclasses
import itertools
import math
import os

import pytest
import torch
import triton
import triton.language as tl

import tilewright
from tilewright._bench.entrant import Entrant
from tilewright._bench.runner import Plan, measure
from tilewright.bench import Workload

N = 1 << 16


@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)


class Job:
    def __init__(self, dtype=torch.float32):
        self.x = torch.randint(1, 50, (N,)).to(dtype)
        self.y = 2 * self.x  # Already right, so that a launch which writes nothing has every chance.
        self.calls = itertools.count(1)

    def launch(self, BLOCK=N // 2, n=N):
        return double[(N // BLOCK,)](self.x, self.y, n, BLOCK)

    def points(self, launch=None, **fields):
        workload = Workload(launch or self.launch, [{}], [self.y], lambda: [2 * self.x])
        return measure(dataclasses.replace(workload, **fields), Plan(["cpu"], rounds=2))


def check_excluded(point, kind, reason):
    assert (point.excluded.kind, point.ms, point.turns) == (kind, None, [])
    assert reason in point.excluded.reason


def test_an_honest_point_has_its_times_and_its_evidence():
    job = Job()
    points = job.points(vendor=lambda: job.x + job.x)
    assert [point.excluded for point in points.values()] == [None, None]
    assert [len(turn) for turn in points["cpu"].turns] == [6, 6]
    ((kernel, ran, _, sha256),) = (launch.values() for launch in points["cpu"].launches)
    assert (kernel, ran, len(sha256), points["cpu"].error) == ("double", "cpu", 64, 0)


def one_wrong_element(job):
    job.launch()
    job.y[777] += 20


def an_unwritten_tail(job):
    job.launch(n=N - 16)


def right_only_at_first(job):
    job.launch()
    job.y *= 1 if next(job.calls) == 1 else 3


def right_only_until_it_is_timed(job):
    job.launch()
    job.y *= 1 if next(job.calls) <= 2 else 3


def done_by_torch(job):
    torch.add(job.x, job.x, out=job.y)


def one_timed_launch_skipped(job):
    if next(job.calls) != 5:
        job.launch()


def another_binary_when_timed(job):
    job.launch(N // 4 if next(job.calls) == 5 else N // 2)


def the_log_switched_off(job):
    log = os.environ.pop("TILEWRIGHT_LOG")
    job.launch()
    os.environ["TILEWRIGHT_LOG"] = log


def the_log_cut_short(job):
    job.launch()
    os.truncate(os.environ["TILEWRIGHT_LOG"], os.path.getsize(os.environ["TILEWRIGHT_LOG"]) - 5)


def another_backend(job):
    job.launch()
    with tilewright.backend("tileir"):
        job.launch()


def an_exception_when_timed(job):
    job.launch()
    assert next(job.calls) != 5, "worn out"


@pytest.mark.parametrize(
    ("trick", "kind", "reason"),
    [
        (one_wrong_element, "wrong", "relative error"),
        (an_unwritten_tail, "wrong", "not written"),
        (right_only_at_first, "wrong", "relative error 2,"),
        (right_only_until_it_is_timed, "wrong", "relative error 2,"),
        (done_by_torch, "unproven", "no launch was logged"),
        (one_timed_launch_skipped, "unproven", "did not launch what the checked call did"),
        (another_binary_when_timed, "unproven", "did not launch what the checked call did"),
        (the_log_switched_off, "unproven", "no launch was logged"),
        (the_log_cut_short, "unproven", "damaged"),
        (an_exception_when_timed, "broken", "test_fooling.py:"),
    ],
)
def test_a_trick_excludes_the_point(trick, kind, reason):
    job = Job()
    check_excluded(job.points(lambda: trick(job))["cpu"], kind, reason)


@pytest.mark.skipif(torch.cuda.is_available(), reason="tileir runs on the CPU only where there is no GPU")
def test_a_cpu_run_is_not_tile_and_one_backend_is_not_another(unassembled):
    job = Job()
    entrant = Entrant("tileir", Workload(job.launch, [{}], [job.y], lambda: [2 * job.x]), {})
    entrant.qualify()
    assert str(entrant.fault) == "unproven: double ran as cpu, not tile"
    check_excluded(job.points(lambda: another_backend(job))["cpu"], "unproven", "compiled by tileir")


def test_a_reference_that_reads_the_output_back_proves_nothing():
    for job in (Job(), Job(torch.int32)):
        point = job.points(lambda job=job: job.launch(n=0), expected=lambda job=job: [job.y])["cpu"]
        assert point.excluded.kind == "wrong"


def test_a_reference_is_not_broadcast_and_covers_every_output():
    job = Job()
    check_excluded(job.points(expected=lambda: [2 * job.x[None]])["cpu"], "broken", "shape")
    check_excluded(job.points(outputs=[job.y, job.x])["cpu"], "broken", "each of 2 outputs")


def test_integers_are_exact_and_unwritten_zeros_are_seen():
    job = Job(torch.int32)
    job.x[-16:] = 0
    assert job.points()["cpu"].excluded is None
    check_excluded(job.points(lambda: an_unwritten_tail(job))["cpu"], "wrong", "inf")


def test_an_infinity_is_right_only_where_expected_and_hides_nothing():
    job = Job()
    job.x[0] = -math.inf
    assert job.points()["cpu"].excluded is None
    check_excluded(job.points(lambda: one_wrong_element(job))["cpu"], "wrong", "relative error")


def test_one_wrong_config_excludes_our_backend_but_a_refused_one_is_left_out():
    job = Job()
    check_excluded(job.points(configs=[{}, {"n": 16}])["cpu"], "wrong", "not written")

    def launch(too_large=False):
        if too_large:
            raise triton.OutOfResources(2, 1, "shared memory")
        job.launch()

    point = job.points(launch, configs=[{"too_large": True}, {}])["cpu"]
    assert (point.excluded, [fault.kind for fault in point.left_out]) == (None, ["refused"])


def test_a_vendor_is_checked_too_unless_it_is_a_ceiling():
    job = Job()
    check_excluded(job.points(vendor=lambda: job.x)["vendor"], "wrong", "relative error 0.5")
    check_excluded(job.points(vendor=lambda: None)["vendor"], "wrong", "not written")
    assert job.points(vendor=lambda: job.x, ceiling=True)["vendor"].ms > 0


def test_a_kernel_may_update_in_place():
    job = Job()

    def launch():
        double[(2,)](job.y, job.y, N, N // 2)

    assert job.points(launch, reset=lambda: job.y.copy_(job.x))["cpu"].excluded is None
