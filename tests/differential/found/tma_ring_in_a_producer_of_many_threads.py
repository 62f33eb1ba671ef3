"""Producer warps that do not fill a ring must not wait for its slots: they can miss a phase, and hang."""

# ruff: noqa: E501
from tilewright._fuzz.case import Case, Pointer, Storage

CASE = Case(
    """
def kernel(N1, N2, a1, N3, a2, stride1, stride2, shift1, stride3, out1, shift2, stride4, out2, shift3, table1, stride5, out3, shift4):
    i1 = tl.program_id(0)
    j1 = tl.program_id(1)
    z1 = tl.program_id(2)
    r1 = ((i1 * 64) + tl.arange(0, 64))
    c1 = ((j1 * 32) + tl.arange(0, 32))
    d1 = tl.arange(0, 32)
    x1 = tl.load(a1 + d1)
    acc1 = tl.full((64, 32), 0, tl.float32)
    acc2 = tl.full((32,), 0, tl.float32)
    for k1 in tl.range(0 // 32, (N3 + 31) // 32):
        ks1 = ((k1 * 32) + tl.arange(0, 32))
        x2 = tl.load(a2 + (r1[:, None] * stride1) + ks1[None, :], (r1 < N1)[:, None] & (tl.arange(0, 32) < (N3 - (k1 * 32)))[None, :], -2.0)
        x3 = tl.load(a1 + ((ks1[:, None] * stride2) + c1[None, :]), (ks1 < N3)[:, None] & (c1 < N2)[None, :], 0.0)
        acc1 += tl.dot(x2, x3)
        x4 = tl.load(a2 + (ks1[:, None] * stride3) + tl.where((c1 + shift1) < N2, (c1 + shift1), 0)[None, :], (ks1 < N3)[:, None], -2.0)
        x5 = x4.to(tl.float32).to(tl.int32)
        x6 = tl.sum(x5, 0).to(tl.int32)
        x7 = x1.to(tl.float32).to(tl.int32)
        x8 = tl.sum(x7, 0).to(tl.int32)
        x9 = tl.maximum(x6, x8).to(tl.int32)
        x10 = x9.to(tl.float32)
        acc2 = acc2 + x10
        x11 = x4.to(tl.float32).to(tl.float16)
        tl.store(out1 + (((k1 * 3072) + (d1[:, None] * stride4)) + (c1 + shift2)[None, :]), x11, (tl.arange(0, 32) < (N2 - (j1 * 32)))[None, :] & ((c1 + shift2) >= 0)[None, :] & (i1 == 0))
    tl.store(out2 + (((r1 + shift3)[:, None] * stride5) + tl.load(table1 + c1)[None, :]), acc1, (r1 < N1)[:, None] & ((r1 + shift3) >= 0)[:, None] & (c1 < N2)[None, :])
    x12 = acc2.to(tl.bfloat16)
    tl.store(out3 + (c1 + shift4).to(tl.int64), x12, (c1 < N2) & ((c1 + shift4) >= 0) & (i1 == 0))
""",
    grid=(4, 3, 1),
    storages=[
        Storage(dtype="float8e5", size=15352, low=-2, high=2, shuffled=False),
        Storage(dtype="float8e5", size=45040, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=15352, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=29552, low=-2, high=2, shuffled=False),
        Storage(dtype="int32", size=96, low=0, high=95, shuffled=True),
        Storage(dtype="bfloat16", size=93, low=-2, high=2, shuffled=False),
    ],
    arguments={
        "N1": 256,
        "N2": 88,
        "a1": Pointer(storage=0, offset=0),
        "N3": 160,
        "a2": Pointer(storage=1, offset=0),
        "stride1": 176,
        "stride2": 96,
        "shift1": 16,
        "stride3": 96,
        "out1": Pointer(storage=2, offset=16),
        "shift2": -16,
        "stride4": 96,
        "out2": Pointer(storage=3, offset=0),
        "shift3": 8,
        "table1": Pointer(storage=4, offset=0),
        "stride5": 112,
        "out3": Pointer(storage=5, offset=8),
        "shift4": -3,
    },
    options={"num_warps": 4, "num_stages": 2, "tw_specialize": True, "tw_ping_pong": True, "tw_chunk": True},
    unspecialized=(),
    portable=True,
)
