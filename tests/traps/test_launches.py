"""Traps in what a kernel may assume about its launch, its threads and the launches around it."""

import pytest
import torch
import triton
import triton.language as tl
from trap_tools import (
    BK,
    NAN,
    Matrix,
    aims_at,
    indices,
    ints,
    mm,
    output,
    product,
    span,
    tile,
)


@triton.jit
def late_writer_kernel(target, source, count, clock, delay):
    """Lets its dependents start, and only then takes its time to write."""
    tl.extra.cuda.gdc_launch_dependents()
    for _ in range(delay):
        tl.atomic_add(clock, 1)
    for start in range(0, count, 1024):
        at = start + tl.arange(0, 1024)
        tl.store(target + at, tl.load(source + at, at < count), at < count)


@triton.jit
def dependent_kernel(a, lda, b, ldb, c, ldc, K, safe, T: tl.constexpr):
    """The first `safe` columns of a are there from the start."""
    rm, rn = span(tl.program_id(0), T), tl.arange(0, T)
    acc = tl.zeros((T, T), tl.float32)
    for k in tl.range(0, K, BK, warp_specialize=True):
        if k == safe:
            tl.extra.cuda.gdc_wait()
        rk = k + tl.arange(0, BK)
        acc = tl.dot(tl.load(tile(a, lda, rm, rk)), tl.load(tile(b, ldb, rk, rn)), acc)
    tl.store(tile(c, ldc, rm, rn), acc)


@aims_at("raising")
def test_loads_stay_behind_a_dependency_wait_in_the_loop(T, device):
    """Only a GPU overlaps the two launches. Its second round has nothing to compile, so they do overlap."""
    K, safe = 384, 128
    a, b = ints(3 * T, K), ints(K, T)
    early = torch.cat([a[:, :safe], torch.full((3 * T, K - safe), NAN).half()], dim=1)
    for _ in range(2):
        whole, partial, rhs, c = Matrix(a), Matrix(early), Matrix(b), output(3 * T, T)
        delay = 2000 if device == "cuda" else 2
        late_writer_kernel[(1,)](partial.buffer, whole.buffer, whole.buffer.numel(), indices([0]), delay)
        dependent_kernel[(3,)](*partial.args, *rhs.args, *c.args, K, safe, T, launch_pdl=True)
        c.expect(mm(a, b))


@triton.jit
def two_phase_kernel(a, lda, b, ldb, middle, ldm, c, ldc, arrived, T: tl.constexpr):
    pid, programs, r = tl.program_id(0), tl.num_programs(0), tl.arange(0, T)
    tl.store(tile(middle, ldm, span(pid, T), r), product(a, lda, span(pid, T), b, ldb, r, T).to(tl.float16))
    tl.debug_barrier()
    tl.atomic_add(arrived, 1, sem="release")
    polls = 0  # bounded, so that a deadlock shows as a wrong result
    while (tl.atomic_add(arrived, 0, sem="acquire") < programs) & (polls < 2**20):
        polls += 1
    mirrored = span(programs - 1 - pid, T)
    tl.store(tile(c, ldc, span(pid, T), r), product(middle, ldm, mirrored, b, ldb, r, T))


@pytest.mark.parametrize("cooperative", [False, True])
@aims_at(declines="each program needs a block of its own")
def test_grid_wide_barrier(cooperative, backend, monkeypatch):
    """Stock keeps two of these programs on each SM, so all of them must run at once here too."""
    monkeypatch.setenv("TILEWRIGHT_SIM_SMS", "4")
    driver = triton.runtime.driver.active
    sms = driver.utils.get_device_properties(driver.get_current_device())["multiprocessor_count"]
    T, programs = 64, sms if backend == "sim" else 2 * sms  # The simulator seats one on each.
    a, b = ints(programs * T, T), ints(T, T)
    middle, c = output(programs * T, T, torch.float16), output(programs * T, T)
    operands = *Matrix(a).args, *Matrix(b).args, *middle.args, *c.args
    two_phase_kernel[(programs,)](*operands, indices([0]), T, launch_cooperative_grid=cooperative)
    c.expect(mm(torch.cat(mm(a, b).split(T)[::-1]), b))


@triton.jit
def thread_id_kernel(a, lda, b, ldb, c, ldc, ids, K, T: tl.constexpr):
    rm, rn = span(tl.program_id(0), T), tl.arange(0, T)
    tl.store(tile(c, ldc, rm, rn), product(a, lda, rm, b, ldb, rn, K))
    at = span(tl.program_id(0), 128)
    code: tl.constexpr = "mov.u32 $0, %tid.x; mov.u32 $1, %ntid.x; mov.u32 $2, %ctaid.x;"
    thread, threads, block = tl.inline_asm_elementwise(code, "=r,=r,=r,r", [at], (tl.int32,) * 3, True, 1)
    tl.store(ids + at, block * threads + thread)


@aims_at(declines="each program needs a block of its own")
def test_asm_sees_the_threads_and_blocks_that_were_asked_for(T, backend):
    """No producer warps come before the user's four, and no block runs two programs."""
    if backend == "tileir":
        pytest.skip("Tile IR has no threads, so tileir refuses asm that reads their ids")
    programs, K = 7, 128
    a, b, c = ints(programs * T, K), ints(K, T), output(programs * T, T)
    ids = indices([-1] * (programs * 128))
    thread_id_kernel[(programs,)](*Matrix(a).args, *Matrix(b).args, *c.args, ids, K, T, num_warps=4)
    c.expect(mm(a, b))
    assert ids.view(programs, 128).sort().values.flatten().tolist() == list(range(programs * 128))


@triton.jit
def normalized_kernel(a, lda, b, ldb, c, ldc, M, K, T: tl.constexpr):
    rm, rn = span(tl.program_id(0), T), tl.arange(0, T)
    acc = product(a, lda, rm % M, b, ldb, rn, K)
    tl.store(tile(c, ldc, rm, rn), acc / tl.sum(acc * acc, 1)[:, None], mask=rm[:, None] < M)


@aims_at("roles", "persistence", "raising")
def test_a_row_has_the_same_bits_alone_and_in_any_batch(T, device):
    """The numbers are not exact, so any change in the order of a sum shows."""
    K, rows = 320, (301 if device == "cuda" else 5) * T - 3
    a, b = torch.randn(rows, K).half(), Matrix(torch.randn(K, T).half())

    def run(batch):
        c = output(len(batch), T)
        normalized_kernel[(triton.cdiv(len(batch), T),)](
            *Matrix(batch).args, *b.args, *c.args, len(batch), K, T
        )
        return c

    together = run(a).view.cpu()
    assert together.isfinite().all()
    for part in (slice(rows - 1, rows), slice(T + 9, T + 25), slice(7, 2 * T + 8)):
        run(a[part]).expect(together[part])


@triton.jit(do_not_specialize=["lda"])
def any_pitch_kernel(a, lda, b, ldb, c, ldc, K, T: tl.constexpr):
    rm, rn = span(tl.program_id(0), T), tl.arange(0, T)
    tl.store(tile(c, ldc, rm, rn), product(a, lda, rm, b, ldb, rn, K))


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["native"], indirect=True)
@aims_at("roles", "raising", "a later variant")
def test_a_guard_first_fails_while_a_graph_is_captured(T, launches):
    """Triton sees nothing new, yet a variant must be compiled and loaded without ending the capture."""
    K = 192
    b, c = ints(K, T), output(3 * T, T)
    rhs, aligned, odd = Matrix(b), Matrix(ints(3 * T, K)), Matrix(ints(3 * T, K), ld=K + 3)
    any_pitch_kernel[(3,)](*aligned.args, *rhs.args, *c.args, K, T)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        any_pitch_kernel[(3,)](*odd.args, *rhs.args, *c.args, K, T)
    assert launches()[-1]["failed_guards"]
    for _ in range(2):
        a = ints(3 * T, K)
        odd.view.copy_(a)
        graph.replay()
        c.expect(mm(a, b))
