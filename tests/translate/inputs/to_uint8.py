# The array may hold integers or floats, which become unsigned in different ways.
import cuda.tile as ct


@ct.kernel
def to_pixels(x, out, T: ct.Constant[int]):
    ct.store(out, ct.bid(0), ct.abs(ct.load(x, ct.bid(0), T) * 30).astype(ct.uint8))
