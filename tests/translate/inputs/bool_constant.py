# A Boolean constant, which cuTile.jl must get as `true`.
import cuda.tile as ct


@ct.kernel
def maybe_negate(x, out, NEGATE: ct.Constant[bool], T: ct.Constant[int]):
    t = ct.load(x, ct.bid(0), T)
    if NEGATE:
        t = -t
    ct.store(out, ct.bid(0), t)
