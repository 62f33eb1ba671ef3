import cuda.tile as ct

Size = ct.Constant[int]


@ct.kernel
def matmul(A, B, C, TM: Size, TN: Size, TK: Size):
    """C = A @ B. Each block computes one tile of C."""
    row = ct.bid(0)
    column = ct.bid(1)
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(A, 1, (TM, TK))):
        # The last tiles reach over the edge, and zeros add nothing to the sum.
        a = ct.load(A, (row, k), (TM, TK), padding_mode=ct.PaddingMode.ZERO)
        b = ct.load(B, (k, column), (TK, TN), padding_mode=ct.PaddingMode.ZERO)
        acc = ct.mma(a, b, acc)
    ct.store(C, (row, column), acc.astype(C.dtype))
