# cuTile.jl has no `ifelse` on pointers.
import cuda.tile as ct


@ct.kernel
def copy_from(parts, out, T: ct.Constant[int]):
    ct.store(out, ct.bid(0), ct.load(parts[ct.bid(0) % len(parts)], 0, T))
