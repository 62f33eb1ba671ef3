"""An inner loop's ring takes over the bytes that the outer loop's wgmma reads."""

# ruff: noqa: E501
from tilewright._fuzz.case import Case, Pointer, Storage

CASE = Case(
    """
def kernel(N1, limit1, out1, stride1, stride2, a1, stride3, out2, N2, a2, stride4, a3, stride5, stride6, N3, a4, stride7, a5, stride8, out3, stride9, stride10, stride11, out4):
    i1 = tl.program_id(0)
    j1 = tl.program_id(1)
    z1 = tl.program_id(2)
    r1 = ((i1 * 64) + tl.arange(0, 64))
    c1 = ((j1 * 64) + tl.arange(0, 64))
    d1 = tl.arange(0, 64)
    x1 = (r1[:, None] * 1 + c1[None, :] * 2 + tl.program_id(0)) % 5 - 2
    x2 = (c1 * 1 + tl.program_id(0)) % 5 - 2
    x3 = tl.minimum(x2[None, :], x1).to(tl.int32)
    x4 = tl.where((r1[:, None] < limit1), x3, -3).to(tl.int32)
    x5 = x4.to(tl.bfloat16)
    x6 = x5.to(tl.float16)
    tl.store(out1 + (((z1 * stride2) + (r1[:, None] * stride1)) + c1[None, :]), x6, (N1 > r1)[:, None] & (128 > c1)[None, :])
    x7 = tl.load(a1 + (d1[:, None] * stride3) + (r1 % N1)[None, :])
    x8 = x7.to(tl.int32)
    tl.atomic_or(out2 + (d1[:, None] * 80) + r1[None, :], x8, (r1 < N1)[None, :], sem='acq_rel')
    acc1 = tl.full((64, 64), 0, tl.float32)
    p1 = a3 + (i1 * stride6) + (tl.arange(0, 64)[:, None] * stride5) + c1[None, :]
    for k1 in tl.range(0 // 64, (N2 + 63) // 64, num_stages=1):
        ks1 = ((k1 * 64) + tl.arange(0, 64))
        x9 = tl.load(tl.make_block_ptr(a2 + 0, [N1, N2], [stride4, 1], [(i1 * 64), (k1 * 64)], [64, 64], (1, 0)), boundary_check=(0, 1), padding_option='zero')
        x10 = tl.load(p1, (ks1 < N2)[:, None] & (128 > c1)[None, :], 0.0)
        acc1 = tl.dot(x9, x10, input_precision='tf32', acc=acc1)
        acc2 = tl.full((64, 64), 0, tl.float32)
        p2 = a4 + ((ks1[:, None] * stride7) + tl.arange(0, 32)[None, :])
        p3 = a5 + (r1[:, None] + (tl.arange(0, 32)[None, :] * stride8))
        for k2 in tl.range(0 // 32, (N3 + 31) // 32):
            ks2 = ((k2 * 32) + tl.arange(0, 32))
            x11 = tl.load(p2, (ks1 < N2)[:, None] & (ks2 < N3)[None, :], 0.0)
            x12 = tl.load(p3, (r1 < N1)[:, None] & (tl.arange(0, 32) < (N3 - (k2 * 32)))[None, :], 0.0)
            x13 = tl.permute(x12, (1, 0))
            acc2 = tl.dot(x11, x13, input_precision='tf32', acc=acc2)
            p2 += 32
            p3 += (32 * stride8)
        x14 = acc2.to(tl.float16)
        tl.store(out3 + ((j1 * stride10) + (z1 * stride11)) + (ks1[:, None] * stride9) + r1[None, :], x14, (ks1 < N2)[:, None] & (tl.arange(0, 64) < (N1 - (i1 * 64)))[None, :])
        p1 += (64 * stride5)
    x15 = acc1.to(tl.bfloat16)
    tl.store(out4 + (z1 * 8192) + (r1[:, None] * 128) + c1[None, :], x15, (tl.arange(0, 64) < (N1 - (i1 * 64)))[:, None] & (c1 < 128)[None, :])
""",
    grid=(1, 2, 2),
    storages=[
        Storage(dtype="float16", size=16384, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="int32", size=5104, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=27648, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=55296, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=41456, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=6384, low=-2, high=2, shuffled=False),
        Storage(dtype="float16", size=138224, low=-2, high=2, shuffled=False),
        Storage(dtype="bfloat16", size=16384, low=-2, high=2, shuffled=False),
    ],
    arguments={
        "N1": 64,
        "limit1": 34,
        "out1": Pointer(storage=0, offset=0),
        "stride1": 128,
        "stride2": 8192,
        "a1": Pointer(storage=1, offset=0),
        "stride3": 64,
        "out2": Pointer(storage=2, offset=0),
        "N2": 432,
        "a2": Pointer(storage=3, offset=0),
        "stride4": 432,
        "a3": Pointer(storage=4, offset=0),
        "stride5": 128,
        "stride6": 4096,
        "N3": 80,
        "a4": Pointer(storage=5, offset=0),
        "stride7": 96,
        "a5": Pointer(storage=6, offset=0),
        "stride8": 80,
        "out3": Pointer(storage=7, offset=0),
        "stride9": 80,
        "stride10": 34560,
        "stride11": 69120,
        "out4": Pointer(storage=8, offset=0),
    },
    options={"num_warps": 4, "num_stages": 4, "tw_specialize": True, "tw_wgmma": True},
    unspecialized=(),
    portable=True,
)
