"""Traps for pipelining and for rearranging the grid."""

import torch
import triton
import triton.language as tl
from trap_tools import BK, POISON, Matrix, aims_at, indices, ints, mm, output, poisoned, product, span, tile

# ---- Order of memory operations ----


def signed_permutation(n):
    """A matrix whose powers keep small integers small."""
    return (torch.eye(n)[torch.randperm(n)] * (2 * torch.randint(0, 2, (n,)) - 1)).half()


def orbit(x, w, steps):
    """x, x @ w, x @ w @ w, ... stacked by rows."""
    states = [x]
    for _ in range(steps):
        states.append(mm(states[-1], w).half())
    return torch.cat(states)


@triton.jit
def recurrence_kernel(x, ldx, w, ldw, steps, T: tl.constexpr):
    r = tl.arange(0, T)
    weights = tl.load(tile(w, ldw, r, r))
    for t in range(steps):
        state = tl.dot(tl.load(tile(x, ldx, span(t, T), r)), weights)
        tl.store(tile(x, ldx, span(t + 1, T), r), state.to(tl.float16))
        tl.debug_barrier()


@aims_at("roles", declines="may change what it reads")
def test_iteration_reads_what_the_last_one_stored(T):
    """No load may be prefetched across the store and its barrier."""
    steps, first, w = 6, ints(T, T), signed_permutation(T)
    x = Matrix(torch.cat([first, poisoned(steps * T, T, torch.float16)]), fill=POISON)
    recurrence_kernel[(1,)](*x.args, *Matrix(w).args, steps, T)
    x.expect(orbit(first, w, steps))


@triton.jit
def relay_kernel(x, ldx, w, ldw, ready, K, T: tl.constexpr):
    pid, r = tl.program_id(0), tl.arange(0, T)
    polls = 0  # bounded, so that a deadlock shows as a wrong result
    while (tl.atomic_add(ready + pid, 0, sem="acquire") == 0) & (polls < 2**20):
        polls += 1
    state = product(x, ldx, span(pid, T), w, ldw, r, K)
    tl.store(tile(x, ldx, span(pid + 1, T), r), state.to(tl.float16))
    tl.debug_barrier()
    tl.atomic_xchg(ready + pid + 1, 1, sem="release")


@aims_at("prefetching without roles", declines="each program needs a block of its own")
def test_program_waits_for_its_predecessor(T):
    """Loads stay behind the acquire, stores land before the release, and no pair runs in lockstep.

    Like serial split-K and stream-K, this relies on programs starting in order of their ids.
    """
    programs, first, w = 281, ints(T, T), signed_permutation(T)
    x = Matrix(torch.cat([first, poisoned(programs * T, T, torch.float16)]), fill=POISON)
    relay_kernel[(programs,)](*x.args, *Matrix(w).args, indices([1] + [0] * programs), T, T)
    x.expect(orbit(first, w, programs))


# ---- The grid ----


@triton.jit
def split_k_kernel(a, lda, b, ldb, c, ldc, M, K, T: tl.constexpr):
    rm, rn = span(tl.program_id(0), T), span(tl.program_id(1), T)
    acc = tl.zeros((T, T), tl.float32)
    for k in range(tl.program_id(2) * BK, K, tl.num_programs(2) * BK):
        rk = k + tl.arange(0, BK)
        acc = tl.dot(tl.load(tile(a, lda, rm % M, rk)), tl.load(tile(b, ldb, rk, rn)), acc)
    tl.atomic_add(tile(c, ldc, rm, rn), acc + tl.num_programs(0), mask=rm[:, None] < M, sem="relaxed")


@aims_at("roles", "persistence")
def test_split_k_steps_by_num_programs(T):
    """num_programs is the user's grid, and each program runs once even if the grid is padded."""
    grid = (7, 5, 9)
    M, N, K = 7 * T - 16, 5 * T, 11 * 64
    a, b, before = ints(M, K), ints(K, N), ints(M, N).float()
    c = Matrix(before, fill=POISON)
    split_k_kernel[grid](*Matrix(a).args, *Matrix(b).args, *c.args, M, K, T)
    c.expect(before + mm(a, b) + grid[0] * grid[2])


@triton.jit
def trips_kernel(a, lda, b, ldb, c, ldc, trips, T: tl.constexpr):
    pid, r = tl.program_id(0), tl.arange(0, T)
    acc = product(a, lda, span(pid % 3, T), b, ldb, r, tl.load(trips + pid) * BK)
    tl.store(tile(c, ldc, span(pid, T), r), acc)


@aims_at("roles", "persistence")
def test_trip_counts_differ_and_may_be_zero(T):
    """Neighbours disagree on the trip count, and an empty loop must not see an old accumulator."""
    trips = torch.tensor([0, 0, 1, 2, 5])[torch.randint(0, 5, (281,))].tolist()
    a, b, c = ints(3 * T, 320), ints(320, T), output(len(trips) * T, T)
    trips_kernel[(len(trips),)](
        *Matrix(a).args, *Matrix(b).args, *c.args, indices(trips), T, tw_persistent=True
    )
    c.expect(torch.cat([mm(a.split(T)[p % 3][:, : 64 * n], b[: 64 * n]) for p, n in enumerate(trips)]))


@triton.jit
def expert_kernel(a, lda, b, ldb, c, ldc, experts, K, T: tl.constexpr):
    expert = tl.load(experts + tl.program_id(0))
    if expert < 0:
        return
    rm, rn = span(tl.program_id(0), T), span(tl.program_id(1), T)
    tl.store(tile(c, ldc, rm, rn), product(a, lda, rm, b + expert * K * ldb, ldb, rn, K))


@aims_at("roles", "persistence", declines="does without multicast")
def test_early_return_in_an_odd_grid(T):
    """A return ends one program, not its worker or its partner; neighbours use different weights."""
    experts, K = torch.randint(-1, 3, (95,)).tolist(), 128
    a, b, c = ints(95 * T, K), ints(3 * K, 3 * T), output(95 * T, 3 * T)
    expert_kernel[(95, 3)](*Matrix(a).args, *Matrix(b).args, *c.args, indices(experts), K, T)
    c.expect(
        torch.cat(
            [
                poisoned(T, 3 * T) if e < 0 else mm(rows, b.split(K)[e])
                for rows, e in zip(a.split(T), experts, strict=True)
            ]
        )
    )
