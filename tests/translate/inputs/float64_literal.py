# Python rounds a literal to float32, even beside a float64 tile.
import cuda.tile as ct


@ct.kernel
def tenth(x, out, T: ct.Constant[int]):
    t = ct.load(x, ct.bid(0), T).astype(ct.float64)
    ct.store(out, ct.bid(0), ((t * 0.1 * 10 - t) * 1e7 + t).astype(out.dtype))
