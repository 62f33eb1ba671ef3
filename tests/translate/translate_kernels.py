"""Kernels whose obvious Julia is wrong, as source text with a signature. Several test files run them."""

from translate_support import GENERATOR

from tilewright import _C

TRAPS = {
    "a scalar widens a tile": (
        """
        @ct.kernel
        def k(x, out, scale, N: Int):
            tile = ct.load(x, ct.bid(0), N)
            ct.store(out, ct.bid(0), (tile * (scale * 4e5)).astype(ct.float32) + tile * 0.5)
        """,
        "x=float16[:], out=float32[:], scale=0.75",
    ),
    "division rounds down": (
        """
        @ct.kernel
        def k(x, out, halves, n: int, N: Int):
            p = ct.bid(0)
            v = ct.load(x, p, N, padding_mode=ct.PaddingMode.ZERO) - 7
            ct.store(out, p, v // 3 * 100 + v % -4 * 10 + (p - n) // 2 + ct.cdiv(p - n, 3) + (p - n) % 3)
            ct.store(halves, p, v / (v * v + 1) + p / 2 + v * 0.25 + (v / 2).astype(ct.int32))
        """,
        "x=int32[:], n=5",
    ),
    "precedence and wraparound": (
        """
        @ct.kernel
        def k(out, longs, N: Int):
            p = ct.bid(0)
            v = (ct.arange(N, dtype=ct.int32) + p * N) * 1103515245 + 12345
            w = v ^ v >> 3 + 1
            w = (w & 255 + 1 | v << 2 - 1) - (p + 1 << 2) - -v
            wide = w.astype(ct.int64) * 5 + (w.astype(ct.uint32) >> 4).astype(ct.int64)
            shifted = (ct.load(longs, p, ()) << 2).astype(ct.int32)
            ct.store(out, p, (wide >> 3).astype(ct.int32) + shifted + ((0 < p < 3) or p == 4))
        """,
        "out=int32[:], longs=int64[:]",
    ),
    "constants that become variables": (
        """
        LIMIT, STEP = 3, 2

        def clipped(value, low=1):
            if value < low:
                return 0
            return value

        @ct.kernel
        def k(out, n: int, N: Int, DOUBLE: ct.Constant[bool]):
            p = ct.bid(0)
            if p == LIMIT:
                return
            count, total = 0, 0.5
            for i in range(p, n, STEP):
                if i % 3 == 0:
                    continue
                count += 1
                total = total * 1.5 + i
            while count < 9:
                count += 2
                if count == 7:
                    break
            if p > 1:
                bias = 2
            elif DOUBLE:
                bias = N
            else:
                bias = p
            ct.store(out, p, ct.full(N, total + count * 10 + bias + clipped(p, low=2), ct.float32))
        """,
        "n=11",
    ),
    "three axes": (
        """
        @ct.kernel
        def k(x, out, sums, A: Int, B: Int, C: Int):
            p = ct.bid(0)
            t = ct.load(x, (0, p, 1), (A, B, C), order=(2, 0, 1), padding_mode=ct.PaddingMode.ZERO)
            t = t.astype(ct.float32)
            u = ct.permute(t, (1, 2, 0)) + ct.arange(A, dtype=ct.int32)
            product = ct.transpose(t, 1, 2) @ t
            ct.store(sums, (p, 0), ct.sum(product, axis=1) + ct.max(u, axis=(0, 1))[:, None])
            a, c = ct.arange(A, dtype=ct.int32)[:, None], ct.arange(C, dtype=ct.int32)[None, :]
            picked = ct.gather(x, (a * 3 - 1, p, c), mask=a != 1, padding_value=7.0)
            ct.scatter(out, (p, c, a), picked.astype(out.dtype))
        """,
        "",
    ),
    "names that Julia has taken": (
        """
        def exp(end):
            return ct.exp(end)

        @ct.kernel
        def k(function, größe, size: Int):
            do = ct.load(function, ct.bid(0), size, padding_mode=ct.PaddingMode.ZERO)
            sum = ct.sum(do) + function.shape[0]
            zeros, _ = ct.zeros((size,), do.dtype), 2
            ct.store(größe, ct.bid(0), exp(do) + sum + zeros + _)
        """,
        "",
    ),
    "a helper for scalars and tiles": (
        """
        def blend(a, b, flag):
            return ct.where(flag, a * b, b)

        @ct.kernel
        def k(x, y, out, N: Int):
            p = ct.bid(0)
            i = p * N + ct.arange(N, dtype=ct.int32)
            a, b = ct.gather(x, i), ct.gather(y, i)
            first = ct.gather(y, p * 100, padding_value=3.0)
            ct.scatter(out, i, blend(a, b, i % 2 == 0) + blend(first, 0.5, p > 1))
        """,
        "x=float32[:], y=float16[:], out=float32[:]",
    ),
    "a tile or a number": (
        """
        @ct.kernel
        def k(x, bias, out, N: Int, BIASED: ct.Constant[bool]):
            p = ct.bid(0)
            if BIASED:
                shift = ct.load(bias, 0, N).astype(ct.float32)
            else:
                shift = 0
            scale = ct.load(bias, 1, N) if not BIASED else 0.25
            first = ct.where(p > 1, ct.load(x, 0, ()), ct.load(bias, 0, ()))
            ct.store(out, p, ct.load(x, p, N) * scale + shift + first)
        """,
        "x=float32[:], bias=float16[:], out=float32[:]",
    ),
    "unsigned and float64": (
        """
        THIRD = 1 / 3

        @ct.kernel
        def k(ids, x, counts, out, N: Int, S: ct.Constant[float]):
            p = ct.bid(0)
            small = ((ct.load(ids, p, N) & 127) * 9).astype(ct.uint8)
            ct.store(counts, p, small.astype(counts.dtype) + (p * 100).astype(ct.int8))
            t = ct.gather(x, small % 8, padding_value=0.1)
            at = (p, 0) if p > 1 else (0, p)
            ct.store(out, at[0] + at[1], ct.where(t > 0.1, t * THIRD, 0.7) + ct.full(N, 0.3, x.dtype) + t * S)
        """,
        "ids=int32[:], x=float64[5], counts=int32[:], out=float64[:], S=0.1",
    ),
    "a list of arrays": (
        """
        @ct.kernel
        def k(parts, out, M: Int, N: Int):
            p = ct.bid(0)
            total = ct.zeros((M, N), ct.float32)
            for i in range(len(parts)):
                rows = parts[i].slice(0, i, i + M + 1)
                total = total * 2 + ct.load(rows, (p % 2, 0), (M, N), padding_mode=ct.PaddingMode.ZERO)
            ct.store(out, (p, 0), total)
        """,
        "",
    ),
}


def _with_examples(examples):
    """One kernel that stores the result of each example to an array of its own."""
    lines, outputs = [], ""
    for number, example in enumerate(examples):
        if example.startswith(("ct.store", "ct.scatter", "ct.assert_", "ct.atomic")):
            lines.append(example)
            continue
        outputs += f"out{number}, "
        value = f"ct.reshape(ct.astype({example}, ct.float32) + ct.zeros((1,), ct.float32), (1, -1))"
        lines.append(f"ct.store(out{number}, (p, 0), {value})")
    source = GENERATOR["CONTEXT"].format(outputs=outputs, body="".join(f"    {line}\n" for line in lines))
    return source, "A=float32[100, 100], B=float32[:, :], C=int32[:, :], V=float32[90], M=4, N=8"


_EXAMPLES = GENERATOR["SYNTAX"] + [example for _, example in _C.translated_operations() if example]
_WRITE = [example for example in _EXAMPLES if example.startswith(("ct.store", "ct.atomic"))]
_READ = [example for example in _EXAMPLES if example not in _WRITE]
# An example that writes to an argument is alone, so that no other hides it.
OPERATIONS = {example.partition("(")[0]: _with_examples([example]) for example in _WRITE}
OPERATIONS |= {f"from {_READ[i]}": _with_examples(_READ[i : i + 15]) for i in range(0, len(_READ), 15)}
