"""The kernel of the register-pressure ladder and of the calibration."""

import triton
import triton.language as tl

ARRAY_WORDS = tl.constexpr(64)

# Triton has no local arrays. Its size, and an index that comes from the data, keep this one out of registers.
_LOOK_UP = tl.constexpr(
    f"{{ .local .f32 words[{ARRAY_WORDS.value}]; .reg .f32 word; .reg .u64 start, place;\n"
    + "".join(
        f"add.f32 word, $1, {i / ARRAY_WORDS.value}; st.local.f32 [words + {4 * i}], word;\n"
        for i in range(ARRAY_WORDS.value)
    )
    + "mov.u64 start, words; mad.wide.u32 place, $2, 4, start; ld.local.f32 $0, [place]; }"
)


@triton.jit
def pressure(
    x: tl.tensor,
    y: tl.tensor,
    trips: tl.tensor,
    rate: tl.tensor,
    TILES: tl.constexpr,
    ARRAY: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Loads one tile and stores one, and keeps TILES of them live in between."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    seed = tl.load(x + at)
    if ARRAY:
        index = seed.to(tl.int32, bitcast=True) & (ARRAY_WORDS - 1)
        seed = tl.inline_asm_elementwise(_LOOK_UP, "=f,f,r", [seed, index], tl.float32, True, 1)
    live = (tl.fma(seed, 2.0, 1.0),)
    for i in tl.static_range(1, TILES):
        live += (tl.fma(seed, 2 + i / TILES, 1 + i / TILES),)  # type: ignore[assignment]
    rate = rate.to(seed.dtype)
    for _ in range(trips):
        # Each is updated before the one that it reads, so that it needs no copy.
        mixed = (tl.fma(live[1 % TILES], rate, live[0]),)
        for i in tl.static_range(1, TILES):
            mixed += (tl.fma(live[(i + 1) % TILES], rate, live[i]),)  # type: ignore[assignment]
        live = mixed
    total = seed
    for i in tl.static_range(TILES):
        total = tl.fma(live[i], 2 + i / TILES, total)
    tl.store(y + at, total)
