"""A tile's transpose must not come before the visit to its channel."""

# ruff: noqa: E501
from tilewright._fuzz.case import Case, Pointer, Storage

CASE = Case(
    """
def kernel(N1, N2, N3, a1, stride1, a2, stride2, a3, stride3, out1, stride4):
    i1 = tl.program_id(0)
    j1 = tl.program_id(1)
    z1 = tl.program_id(2)
    r1 = ((i1 * 64) + tl.arange(0, 64))
    c1 = ((j1 * 128) + tl.arange(0, 128))
    d1 = tl.arange(0, 32)
    acc1 = tl.full((64, 128), 0, tl.float32)
    for k1 in tl.range(0, N3, 64):
        ks1 = (k1 + tl.arange(0, 64))
        x1 = tl.load(a1 + d1[:, None] + (r1[None, :] * stride1), (r1 < N1)[None, :], 0.0)
        x2 = x1.T
        x3 = tl.load(a2 + (d1[:, None] * stride2) + ks1[None, :], (ks1 < N3)[None, :], 0.0)
        x4 = tl.dot(x2, x3)
        x5 = x4.to(tl.int32) % 5
        x6 = x5.to(tl.float32).to(tl.float8e4nv)
        x7 = tl.load(a3 + (ks1[:, None] * stride3) + c1[None, :], (ks1 < N3)[:, None] & (c1 < N2)[None, :], 0.0)
        acc1 = tl.dot(x6, x7, acc=acc1)
    tl.store(out1 + (r1[:, None] * stride4) + c1[None, :], acc1, (r1 < N1)[:, None] & (c1 < N2)[None, :])
""",
    grid=(1, 1, 1),
    storages=[
        Storage(dtype="float8e4nv", size=2048, low=-2, high=2, shuffled=False),
        Storage(dtype="float8e4nv", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="float8e4nv", size=16384, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=8192, low=-2, high=2, shuffled=False),
    ],
    arguments={
        "N1": 64,
        "N2": 128,
        "N3": 128,
        "a1": Pointer(storage=0, offset=0),
        "stride1": 32,
        "a2": Pointer(storage=1, offset=0),
        "stride2": 128,
        "a3": Pointer(storage=2, offset=0),
        "stride3": 128,
        "out1": Pointer(storage=3, offset=0),
        "stride4": 128,
    },
    options={"num_warps": 4, "num_stages": 3},
    unspecialized=(),
    portable=True,
)
