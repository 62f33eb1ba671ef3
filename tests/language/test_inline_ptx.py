"""Inline PTX: how operands are bound, and what code may see of the hardware."""

import pytest
import torch
import triton
import triton.language as tl

import tilewright

with_threads = pytest.mark.parametrize(
    "backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True
)


@triton.jit
def operands_kernel(out, source):
    r = tl.arange(0, 256)
    a = tl.load(source + r)
    tied = tl.inline_asm_elementwise("add.s32 $0, $0, ${2};", "=r,0,r", [a, r], tl.int32, True, 1)
    odd = tl.inline_asm_elementwise("setp.ne.u32 $0, $1, 0;", "=b,r", [a & 1], tl.int1, True, 1)
    chosen = tl.inline_asm_elementwise("selp.s32 $0, $2, 7, $1;", "=&r,b,r", [odd, a], tl.int32, True, 1)
    wide = tl.inline_asm_elementwise("mul.wide.s32 $0, $1, $1;", "=l,r", [a], tl.int64, True, 1)
    # A thread holds two elements, which is half of a pack.
    doubled = tl.inline_asm_elementwise(
        "add.f16x2 $0, $2, $2; add.f16x2 $1, $3, $3;", "=r,=r,r,r", [a.to(tl.float16)], tl.float16, True, 4
    )
    halved = tl.inline_asm_elementwise(
        "mul.f32 $0, $1, 0.5;", "=f,f", [a.to(tl.float32)], tl.float32, True, 1
    )
    rows = (tied, odd, chosen, wide, doubled, halved)
    for i in tl.static_range(len(rows)):
        tl.store(out + 256 * i + r, rows[i].to(tl.float32))


def test_operands_of_every_kind(device):
    a, out = torch.arange(256, dtype=torch.int32) * 3 - 99, torch.zeros(6, 256, device=device)
    operands_kernel[(1,)](out, a.to(device))
    rows = [a + torch.arange(256), a % 2, a.where(a % 2 == 1, 7), a * a, 2 * a, a / 2]
    assert out.tolist() == [row.tolist() for row in rows]


@triton.jit
def immediates_kernel(out, source, TABLE: tl.constexpr):
    r = tl.arange(0, 256)
    a, table = tl.load(source + r), tl.full((256,), TABLE, tl.int32)
    masked = tl.inline_asm_elementwise(
        "lop3.b32 $0, $2, 15, 0x6400, $1;", "=r,n,r", [table, a], tl.int32, True, 1
    )
    less = tl.inline_asm_elementwise("add.s32 $0, $2, $1;", "=r,i,0", [-table, a], tl.int32, True, 1)
    either = tl.inline_asm_elementwise("mad.lo.s32 $0, $1, $2, 1;", "=r,nr,nr", [a, table], tl.int32, True, 1)
    halves = [a.to(tl.int16), (-table).to(tl.int16)]
    paired = tl.inline_asm_elementwise("xor.b32 $0, $1, $2;", "=r,r,n", halves, tl.int16, True, 2)
    rows = (masked, less, either, paired)
    for i in tl.static_range(len(rows)):
        tl.store(out + 256 * i + r, rows[i])


def test_immediate_operands(device):
    a, out = (
        torch.arange(256, dtype=torch.int32) * 3 - 99,
        torch.zeros(4, 256, dtype=torch.int32, device=device),
    )
    immediates_kernel[(1,)](out, a.to(device), 0xEA)
    assert out.tolist() == [row.tolist() for row in (a & 15 | 0x6400, a - 0xEA, a * 0xEA + 1, a ^ -0xEA)]


@triton.jit
def special(name: tl.constexpr, like):
    return tl.inline_asm_elementwise("mov.u32 $0, %" + name + ";", "=r,r", [like], tl.int32, False, 1)


@triton.jit
def indices_kernel(out):
    r = tl.arange(0, 128)
    tl.extra.cuda.gdc_wait()
    ids = special("tid.x", r) + 1000 * special("laneid", r) + 100000 * special("ctaid.x", r)
    tl.store(out + 128 * tl.program_id(0) + r, ids)


@with_threads
def test_code_sees_its_own_thread(device):
    out = torch.zeros(3, 128, dtype=torch.int32, device=device)
    indices_kernel[(3,)](out)
    assert out.tolist() == [[t + 1000 * (t % 32) + 100000 * block for t in range(128)] for block in range(3)]


@triton.jit
def relay_kernel(baton, order):
    me = tl.program_id(0)
    wait: tl.constexpr = """{ .reg .pred p;
        again${:uid}: ld.acquire.gpu.global.u32 $0, [$1]; setp.lt.u32 p, $0, $2; @p bra again${:uid}; }"""
    tl.inline_asm_elementwise(wait, "=r,l,r,~{memory}", [baton, me], tl.int32, False, 1)
    tl.store(order + me, tl.atomic_add(baton, 1))


@with_threads
def test_code_waits_for_another_program(device):
    baton, order = (torch.zeros(n, dtype=torch.int32, device=device) for n in (1, 5))
    relay_kernel[(5,)](baton, order)
    assert order.tolist() == list(range(5))


@triton.jit
def one_instruction_kernel(out, code: tl.constexpr, constraints: tl.constexpr):
    tl.store(out, tl.inline_asm_elementwise(code, constraints, [tl.load(out)], tl.int32, True, 1))


@pytest.mark.parametrize(
    ("code", "constraints", "message"),
    [
        ("activemask.b32 $0;", "=r,r", "cannot run the PTX instruction 'activemask.b32'"),
        ("mov.b32 $0, $2;", "=r,r", r"has no operand '\$2'"),
        ("mov.b32 $0, $1;", "=r", "has 1 constraints, but its values fill 2"),
        ("mov.b32 $0, $1;", "=r,h", "'h' cannot hold 4 bytes"),
        ("mov.b32 $0, $1;", "=r,n", r"'n' needs a constant integer for \$1"),
        ("mov.b32 $0, $1;", "=r,1", "'1' names no output"),
    ],
)
def test_refusals_name_the_line(code, constraints, message):
    with (
        tilewright.backend("sim"),
        pytest.raises(tilewright.Error, match=rf"test_inline_ptx.py:\d+: .*{message}"),
    ):
        one_instruction_kernel[(1,)](torch.zeros(1, dtype=torch.int32), code, constraints)
