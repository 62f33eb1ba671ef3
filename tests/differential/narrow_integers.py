"""Random arithmetic on 8-bit and 16-bit integers, which NVRTC's PTX must compute as the CPU executor does.

python narrow_integers.py FIRST_SEED COUNT
"""

import random
import sys

from tilewright import _C
from tilewright._fuzz.case import ELEMENTS, Case, Pointer, Storage
from tilewright._fuzz.executors import _Run
from tilewright._nvrtc import nvrtc

INPUTS = ("int8", "int16", "int32", "int64")
OUTPUTS = (*INPUTS, "float32", "float32", "float16", "float64")
TYPES = ("int8", "int8", "uint8", "int16", "uint16", "int32")
ROOM = 1024
MIDDLE = 1 << 15
"""Offsets of 16 bits, with or without a sign, stay within an input from here."""
OFFSETS = (
    "({a}.to(tl.int8) + {b}.to(tl.int8))",
    "({a} + 100).to(tl.int16).to(tl.int64)",
    "({a}.to(tl.uint16) - 100)",
    "(({a}.to(tl.int32) + 100) << 24 >> 24)",
    "(({a}.to(tl.int32) + 100) << 16 >> 16)",
    "(({a}.to(tl.int32) + 100) & 255)",
)
FORMS = (
    *["{a} + {b}", "{a} - {b}", "{a} * {b}"] * 3,
    *["{a} & {b}", "{a} | {b}", "{a} ^ {b}", "~{a}", "0 - {a}", "tl.abs({a})"],
    *["{a} << ({b} & 7)", "{a} >> ({b} & 7)", "{a} << 4", "{a} >> 4", "({a} & 15) - 8", "{a} + 100"],
    *["{a} // (({b} & 63) + 1)", "{a} % (({b} & 63) + 1)", "{a} // 3", "{a} % 10"],
    *["tl.maximum({a}, {b})", "tl.minimum({a}, {b})", "tl.where({a} < {b}, {a}, {b} + 1)", "{a} >= {b}"],
    *["({a}.to(tl.int32) + {b}.to(tl.int32))", "({a}.to(tl.int64) - {b}.to(tl.int64))"],
    *[f"({{a}}.to(tl.int32) - {{b}}.to(tl.int32)) {cut}" for cut in ("<< 24 >> 24", "<< 16 >> 16", "& 255")],
)
GATHERS = tuple(f"tl.load(int16 + {MIDDLE} + {offset})" for offset in OFFSETS)


def case_of(lines, outputs):
    """`lines` read the arguments int8 to int64, and write out0 and so on, which have the types `outputs`."""
    halves = [1 << 8 * ELEMENTS[dtype].bytes - 1 for dtype in INPUTS]
    storages = [
        Storage(dtype, 3 * MIDDLE, -half, half - 1) for dtype, half in zip(INPUTS, halves, strict=True)
    ]
    storages += [Storage(dtype, ROOM) for dtype in outputs]
    names = [*INPUTS, *(f"out{n}" for n in range(len(outputs)))]
    source = "\n    ".join([f"def kernel({', '.join(names)}):", *lines]) + "\n"
    arguments = {name: Pointer(n) for n, name in enumerate(names)}
    return Case(source, (1, 1, 1), storages, arguments, {"num_warps": 1, "num_stages": 1})


def random_case(seed):
    rng = random.Random(seed)
    size = rng.choice([32, 32, 64, 64, 128, 256])
    lines = [f"at = tl.arange(0, {size})"]
    # With several elements a thread, a gather would make threads exchange them.
    forms = FORMS + GATHERS if size == 32 else FORMS

    def value(dtype, depth):
        if depth == 0:
            source = rng.choice([dtype.lstrip("u"), *INPUTS])
            text = f"tl.load({source} + {rng.randrange(32) * ROOM}{rng.choice(['', ' + at', ' + at'])})"
            text += rng.choice(["", "", "", " >> 4"])
        else:
            inner = dtype if rng.random() < 0.7 else rng.choice(TYPES)
            a, b = (value(inner, rng.randrange(depth)) for _ in range(2))
            text = rng.choice(forms).format(a=a, b=b)
        lines.append(f"x{len(lines)} = ({text}).to(tl.{dtype})")
        return f"x{len(lines) - 1}"

    outputs = [rng.choice(OUTPUTS) for _ in range(8)]
    results = [value(rng.choice(TYPES), rng.randint(0, 3)) for _ in outputs]
    return case_of([*lines, *(f"tl.store(out{n} + at, {x})" for n, x in enumerate(results))], outputs)


def difference(case, edit=str):
    """Where the PTX, after `edit`, and the reference disagree, if anywhere."""
    run = _Run(case)
    program = run.variants[0].program
    ptx = edit(nvrtc().assemble(program.cuda, "kernel.cu", sm=90, line_info=False, entry_registers=0).ptx)
    got = run.on_host(0, lambda _: _C.Variant.in_simulator(ptx.encode(), program.plan))
    return case.difference(run.wanted, got)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    wrong = 0
    for seed in range(first, first + count):
        if found := difference(random_case(seed)):
            print(f"seed {seed}: {found}", flush=True)
            wrong += 1
    print(f"{wrong} of {count} kernels are wrong")
    sys.exit(wrong > 0)
