import math

import cuda.tile as ct


@ct.kernel(occupancy=2)
def softmax(x, out, ROWS: ct.Constant[int], WIDTH: ct.Constant[int]):
    """The softmax of each row of x, for rows of any length."""
    block = ct.bid(0)
    chunks = ct.cdiv(x.shape[1], WIDTH)
    rows = block * ROWS + ct.arange(ROWS, dtype=ct.int32)

    # One pass keeps a running maximum, and rescales the sum when it rises.
    highest = ct.full((ROWS, 1), -1e30, ct.float32)
    total = ct.zeros((ROWS, 1), ct.float32)
    for chunk in range(chunks):
        columns = chunk * WIDTH + ct.arange(WIDTH, dtype=ct.int32)
        values = ct.gather(x, (rows[:, None], columns[None, :]), padding_value=-math.inf)
        values = values.astype(ct.float32)
        higher = ct.maximum(highest, ct.max(values, axis=1, keepdims=True))
        total = total * ct.exp(highest - higher) + ct.sum(ct.exp(values - higher), axis=1, keepdims=True)
        highest = higher

    for chunk in range(chunks):
        values = ct.load(x, (block, chunk), (ROWS, WIDTH)).astype(ct.float32)
        ct.store(out, (block, chunk), (ct.exp(values - highest) / total).astype(out.dtype))
