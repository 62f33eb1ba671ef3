"""Runs the PTX of an elementwise kernel, one thread after another, to check NVRTC without a GPU.

It knows integer arithmetic, conversions from integers and global memory. Threads must not exchange
data, so barriers do nothing. Any other instruction is an error.
"""

import operator
import re

import numpy as np

FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
RELATIONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}


def quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": quotient,
    "rem": lambda a, b: a - quotient(a, b) * b,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
}


def width(kind):
    return 1 if kind == "pred" else int(kind[1:])


def as_type(number, kind):
    number &= (1 << width(kind)) - 1
    return number - (number >> (width(kind) - 1) << width(kind)) if kind[0] == "s" else number


def float_bits(number, kind):
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(number).astype(FLOATS[kind]).tobytes(), "little")


def statements(ptx):
    """Each label as a string, and each instruction as its guard, the parts of its name, and its operands."""
    body = re.sub(r"//.*|\.(loc|pragma)\s.*", "", ptx[ptx.index(".entry") :])
    body = body[body.index("{") :].split("\n.section")[0]
    for text in re.sub(r"(\$\w+:)", r"\1;", body).split(";"):
        text = text.strip().lstrip("{}\n\t ")
        if text.endswith(":"):
            yield text[:-1]
        elif text and not text.startswith("."):
            guard, name, rest = re.fullmatch(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", text, re.DOTALL).groups()
            yield guard, name.split("."), re.findall(r"\{[^}]*\}|[^,\s]+", rest)


class Thread:
    def __init__(self, index, parameters, memory):
        self.values = {"%tid.x": index, "%ctaid.x": 0, **parameters}
        self.memory = memory

    def read(self, operand, kind):
        if operand.startswith("{"):
            parts = re.findall(r"[^{},\s]+", operand)
            each = width(kind) // len(parts)
            return sum(self.read(part, f"u{each}") << n * each for n, part in enumerate(parts))
        if re.match("0[fd]", operand):
            return int(operand[2:], 16)
        number = int(operand.rstrip("U"), 0) if re.match(r"-?\d", operand) else self.values[operand]
        return as_type(number, kind)

    def write(self, operand, number, kind):
        parts = re.findall(r"[^{},\s]+", operand)
        each = kind if len(parts) == 1 else f"u{width(kind) // len(parts)}"
        for n, part in enumerate(parts):
            self.values[part] = as_type(number >> n * width(each), each)

    def access(self, name, operands):
        kind, is_load = name[-1], name[0] == "ld"
        registers, address = operands[:: 1 if is_load else -1]
        base, _, offset = address[1:-1].partition("+")
        if name[1] == "param":
            return self.write(registers, self.values[base], kind)
        assert name[1] == "global", name
        size = width(kind) // 8
        for n, register in enumerate(re.findall(r"[^{},\s]+", registers)):
            at = self.read(base, "u64") + int(offset or 0) + n * size
            assert at + size <= len(self.memory)
            if is_load:
                self.write(register, int.from_bytes(self.memory[at : at + size], "little"), kind)
            else:
                self.memory[at : at + size] = self.read(register, f"u{8 * size}").to_bytes(size, "little")

    def convert(self, name, sources):
        to, source = name[-2:]
        assert "sat" not in name and (source[0] != "f" or to.startswith("f16")), name
        numbers = [self.read(x, source) for x in sources]
        if source[0] == "f":
            numbers = [np.uint32(number).view(np.float32) for number in numbers]
        if to == "f16x2":
            return float_bits(numbers[0], "f16") << 16 | float_bits(numbers[1], "f16"), "u32"
        return float_bits(numbers[0], to) if to[0] == "f" else numbers[0], to

    def compute(self, name, sources):
        """The result and its type."""
        op, kind = name[0], name[-1]
        if op == "cvt":
            return self.convert(name, sources)
        assert kind[0] != "f" or op in ("mov", "selp"), name
        x, bits = [self.read(source, kind) for source in sources], width(kind)
        match name[:-1]:
            case ["mov"] | ["cvta", *_]:
                return x[0], kind
            case ["selp"]:
                return x[0] if x[2] else x[1], kind
            case ["setp", relation]:
                return int(RELATIONS[relation](*x)), "pred"
            case ["shl"] | ["shr"]:
                places = min(self.read(sources[1], "u32"), bits)
                return x[0] << places if op == "shl" else x[0] >> places, kind
            case ["mul" | "mad", part]:
                kind = f"{kind[0]}{2 * bits}" if part == "wide" else kind
                addend = self.read(sources[2], kind) if op == "mad" else 0
                return (x[0] * x[1] >> bits * (part == "hi")) + addend, kind
            case ["bfe"] if x[1] + x[2] <= bits:
                return as_type(x[0] >> x[1], f"{kind[0]}{x[2]}"), kind
            case ["bfi"]:
                field = (1 << x[3]) - 1 << x[2]
                return x[1] & ~field | x[0] << x[2] & field, kind
            case ["prmt"]:
                picks = [x[2] >> 4 * n & 15 for n in range(4)]
                chosen = [(x[1] << 32 | x[0]) >> 8 * (pick & 7) & 255 for pick in picks]
                signed = [255 * (b >> 7) if pick & 8 else b for pick, b in zip(picks, chosen, strict=True)]
                return int.from_bytes(signed, "little"), kind
            case [_] if op in ARITHMETIC:
                return ARITHMETIC[op](*x), kind
        raise NotImplementedError(".".join(name))

    def run(self, program):
        at = 0
        while True:
            statement, at = program[at], at + 1
            if isinstance(statement, str):
                continue
            guard, name, operands = statement
            if guard and self.values[guard.lstrip("!")] == guard.startswith("!"):
                continue
            if name[0] == "ret":
                return
            if name[0] == "bra":
                at = program.index(operands[0])
            elif name[0] in ("ld", "st"):
                self.access(name, operands)
            elif name[0] != "bar":
                self.write(operands[0], *self.compute(name, operands[1:]))


def run_block(ptx, threads, arguments, memory):
    """Gives what one block leaves of `memory`. A pointer among the `arguments` is an index into it."""
    names = re.findall(r"\.param\s[^,)]*?(\w+)\s*[,)]", ptx[ptx.index(".entry") :].split("{")[0])
    program, after = list(statements(ptx)), bytearray(memory)
    for index in range(threads):
        Thread(index, dict(zip(names, arguments, strict=True)), after).run(program)
    return np.frombuffer(after, np.uint8)
