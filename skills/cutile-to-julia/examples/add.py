import cuda.tile as ct


@ct.kernel
def add(x, y, out, alpha: float, TILE: ct.Constant[int]):
    """out = x + alpha * y, a tile at a time."""
    block = ct.bid(0)
    left = ct.load(x, index=(block,), shape=(TILE,))
    right = ct.load(y, index=(block,), shape=(TILE,))
    total = left + alpha * right  # A float32, even for halves.
    ct.store(out, index=(block,), tile=total.astype(out.dtype))
