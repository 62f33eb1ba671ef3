# The cast wraps, where plain Julia would throw.
import cuda.tile as ct


@ct.kernel
def wrap(x, out, T: ct.Constant[int]):
    i = (ct.arange(T, dtype=ct.int32) * 100).astype(ct.uint8)
    ct.store(out, ct.bid(0), (i.astype(ct.float32) + ct.load(x, ct.bid(0), T)).astype(out.dtype))
