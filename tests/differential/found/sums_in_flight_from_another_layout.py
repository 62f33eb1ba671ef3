"""A loop whose dots stay in flight starts from sums that another unit made."""

# ruff: noqa: E501
from tilewright._fuzz.case import Case, Pointer, Storage

CASE = Case(
    """\
def kernel(N1, N2, N3, a1, stride1, a2, stride2, N4, a3, stride3, a4, stride4, out1, stride5):
    i1 = tl.program_id(0)
    j1 = tl.program_id(1)
    z1 = tl.program_id(2)
    r1 = ((i1 * 64) + tl.arange(0, 64))
    c1 = ((j1 * 16) + tl.arange(0, 16))
    d1 = tl.arange(0, 32)
    acc1 = tl.full((64, 16), 0, tl.float32)
    for k1 in tl.range(0, N3, 32):
        ks1 = (k1 + tl.arange(0, 32))
        x1 = tl.load(a1 + (r1[:, None] * stride1) + ks1[None, :], (r1 < N1)[:, None] & (ks1 < N3)[None, :], 0.0)
        x2 = tl.load(a2 + (ks1[:, None] * stride2) + c1[None, :], (ks1 < N3)[:, None] & (c1 < N2)[None, :], 0.0)
        acc1 = tl.dot(x1, x2, input_precision='ieee', acc=acc1)
    for k2 in tl.range(0, N4, 32):
        ks2 = (k2 + tl.arange(0, 32))
        x3 = tl.load(a3 + (r1[:, None] * stride3) + ks2[None, :], (r1 < N1)[:, None] & (ks2 < N4)[None, :], 0.0)
        x4 = tl.load(a4 + (ks2[:, None] * stride4) + c1[None, :], (ks2 < N4)[:, None] & (c1 < N2)[None, :], 0.0)
        acc1 = tl.dot(x3, x4, input_precision='tf32', acc=acc1)
    tl.store(out1 + (r1[:, None] * stride5) + c1[None, :], acc1, (r1 < N1)[:, None] & (c1 < N2)[None, :])
""",
    grid=(1, 1, 1),
    storages=[
        Storage(dtype="float32", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=1024, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=4096, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=1024, low=-2, high=2, shuffled=False),
        Storage(dtype="float32", size=1024, low=-2, high=2, shuffled=False),
    ],
    arguments={
        "N1": 64,
        "N2": 16,
        "N3": 64,
        "a1": Pointer(storage=0, offset=0),
        "stride1": 64,
        "a2": Pointer(storage=1, offset=0),
        "stride2": 16,
        "N4": 64,
        "a3": Pointer(storage=2, offset=0),
        "stride3": 64,
        "a4": Pointer(storage=3, offset=0),
        "stride4": 16,
        "out1": Pointer(storage=4, offset=0),
        "stride5": 16,
    },
    options={"num_warps": 4, "num_stages": 3},
    unspecialized=(),
    portable=True,
)
