"""A slot cannot be held for a dot in flight across a branch that visits the same ring."""

# ruff: noqa: E501
from tilewright._fuzz.case import Case, Pointer, Storage

CASE = Case(
    """\
def kernel(N1, N2, a1, stride1, out1, stride2, a2, stride3, a3, N3, a4, stride4, a5, stride5, limit1, a6, stride6, a7, stride7, a8, stride8, out2, stride9, out3, stride10, N4, a9, stride11, a10, stride12, out4, stride13):
    i1 = tl.program_id(0)
    j1 = tl.program_id(1)
    z1 = tl.program_id(2)
    r1 = ((i1 * 128) + tl.arange(0, 128))
    c1 = ((j1 * 32) + tl.arange(0, 32))
    d1 = tl.arange(0, 32)
    x1 = tl.load(a1 + (r1[:, None] * stride1) + c1[None, :], (r1 < N1)[:, None] & (c1 < N2)[None, :], 0.0)
    x2 = x1.to(tl.float32)
    tl.store(out1 + (r1[:, None] * stride2) + c1[None, :], x2, (r1 < N1)[:, None] & (c1 < N2)[None, :])
    acc1 = tl.full((128, 32), 0, tl.float32)
    x3 = tl.load(a2 + (d1[:, None] * stride3) + r1[None, :], (r1 < N1)[None, :], 0.0)
    x4 = tl.load(a3 + d1)
    x5 = x3 + x4[:, None]
    x6 = x5.to(tl.float32)
    acc2 = x6
    for k1 in tl.range(0, N3, 32):
        ks1 = (k1 + tl.arange(0, 32))
        x7 = tl.load(a4.to(tl.int64).to(tl.pointer_type(tl.float16)) + (r1[:, None] * stride4) + ks1[None, :], (r1 < N1)[:, None] & (ks1 < N3)[None, :], 0.0)
        x8 = tl.load(a5 + (ks1[:, None] * stride5) + c1[None, :], (ks1 < N3)[:, None] & (c1 < N2)[None, :], 0.0)
        acc1 = tl.dot(x7, x8, acc=acc1)
        if (i1 < limit1):
            x9 = tl.load(a6 + (d1[:, None] * stride6) + ks1[None, :], (ks1 < N3)[None, :], 0.0)
            x10 = tl.load(a7 + (d1[:, None] * stride7) + ks1[None, :], (ks1 < N3)[None, :], 0.0)
            x11 = x9 + x10
            x12 = tl.load(a8 + (ks1[:, None] * stride8) + r1[None, :], (ks1 < N3)[:, None] & (r1 < N1)[None, :], 0.0)
            acc2 = tl.dot(x11, x12, acc=acc2)
    tl.store(out2 + (r1[:, None] * stride9) + c1[None, :], acc1, (r1 < N1)[:, None] & (c1 < N2)[None, :])
    tl.store(out3 + (d1[:, None] * stride10) + r1[None, :], acc2, (r1 < N1)[None, :])
    acc3 = tl.full((128, 32), 0, tl.float32)
    for k2 in tl.range(0, N4, 32):
        ks2 = (k2 + tl.arange(0, 32))
        x13 = tl.load(a9 + (r1[:, None] * stride11) + ks2[None, :], (r1 < N1)[:, None] & (ks2 < N4)[None, :], 0.0)
        x14 = tl.load(a10 + (ks2[:, None] * stride12) + c1[None, :], (ks2 < N4)[:, None] & (c1 < N2)[None, :], 0.0)
        acc3 = tl.dot(x13, x14, acc=acc3)
    tl.store(out4 + (r1[:, None] * stride13) + c1[None, :], acc3, (r1 < N1)[:, None] & (c1 < N2)[None, :])
""",
    grid=(1, 1, 1),
    storages=[
        Storage(dtype="float16", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=32, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=8192, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=2048, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=2048, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=2048, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=8192, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=8192, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=2048, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=4096, low=-2, high=2, shuffled=False),
    ],
    arguments={
        "N1": 128,
        "N2": 32,
        "a1": Pointer(storage=0, offset=0),
        "stride1": 32,
        "out1": Pointer(storage=1, offset=0),
        "stride2": 32,
        "a2": Pointer(storage=2, offset=0),
        "stride3": 128,
        "a3": Pointer(storage=3, offset=0),
        "N3": 64,
        "a4": Pointer(storage=4, offset=0),
        "stride4": 64,
        "a5": Pointer(storage=5, offset=0),
        "stride5": 32,
        "limit1": 0,
        "a6": Pointer(storage=6, offset=0),
        "stride6": 64,
        "a7": Pointer(storage=7, offset=0),
        "stride7": 64,
        "a8": Pointer(storage=8, offset=0),
        "stride8": 128,
        "out2": Pointer(storage=9, offset=0),
        "stride9": 32,
        "out3": Pointer(storage=10, offset=0),
        "stride10": 128,
        "N4": 64,
        "a9": Pointer(storage=11, offset=0),
        "stride11": 64,
        "a10": Pointer(storage=12, offset=0),
        "stride12": 32,
        "out4": Pointer(storage=13, offset=0),
        "stride13": 32,
    },
    options={"num_warps": 4, "num_stages": 3},
    unspecialized=(),
    portable=True,
)
