"""Inputs past a limit are refused by name, and those just within it are taken. Each runs under caps."""

import resource
import struct
import subprocess
import sys

import pytest

import tilewright
from tilewright import _C

MOST_BYTES = 1 << 30
MOST_CPU_SECONDS = 20

TOO_DEEP = "this is nested too deeply: the limit is 200 levels"
TOO_LONG = "the kernel is too long: the limit is 250000 ops"
TOO_WIDE = "the tile is too large: the limit is 16777216 elements"
UNFOLDS_TOO_DEEP = "this is nested too deeply once its calls are inlined: the limit is 600 levels"
UNFOLDS_TOO_LONG = "the kernel takes too long to unfold: the limit is 1000000 steps"


@pytest.fixture
def capped(tmp_path):
    """Gives the status and the errors of the command that reads a file of this name."""

    def set_caps():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))

    def run(name, content=None, command=None):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        usual = {"jl": ["validate"], "cubin": ["inspect"]}.get(
            name.split(".")[-1], ["opt", "--pass", "simplify"]
        )
        result = subprocess.run(
            [sys.executable, "-m", "tilewright", *(command or usual), name],
            cwd=tmp_path,
            preexec_fn=set_caps,
            capture_output=True,
            text=True,
        )
        return result.returncode, result.stderr

    return run


def assert_refused(outcome, message):
    status, errors = outcome
    assert status == 2 and message in errors, errors[-500:]


def tir(body):
    """`body` starts on line 2."""
    return f"kernel @k(%c: i1, %n: i32, %p: ptr<i32>) {{\n{body}yield\n}}"


def function(name, body, private=False):
    """`body` starts on the function's second line."""
    visibility = ', sym_visibility = "private"' if private else ""
    start = f'"tt.func"() <{{sym_name = "{name}"{visibility}}}> ({{ ^bb0(%c: i1):\n'
    return f'{start}{body}"tt.return"() : () -> () }}) : () -> ()\n'


def module(*functions):
    return f'"builtin.module"() ({{ {"".join(functions)} }}) : () -> ()\n'


def nested_tir(depth):
    return tir("if %c () {\n" * depth + "barrier\n" + "yield } () { yield }\n" * depth)


def nested_ttir(depth):
    closing = '"scf.yield"() : () -> () }, {}) : (i1) -> ()\n'
    return module(function("k", '"scf.if"(%c) ({\n' * depth + closing * depth))


def doubling_calls(depth):
    def calls(level):
        return f'"tt.call"(%c) <{{callee = @f{level + 1}}}> : (i1) -> ()\n' * 2 * (level < depth)

    return module(*(function(f"f{level}", calls(level), level > 0) for level in range(depth + 1)))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def bytecode(code, shape=()):
    """A kernel with one parameter, a tile of i1. Type 3 is the token's."""
    data = b"\x7fTileIR\0\x0d\x01\0\0"
    tile = b"\x0d\0" + varint(len(shape)) + struct.pack(f"<{len(shape)}q", *shape)
    for section, items in ((1, [b"k"]), (5, [b"\0", tile, b"\x10\x01\x01\0", b"\x11"])):
        starts = [sum(map(len, items[:i])) for i in range(len(items))]
        table = struct.pack(f"<{len(items) + 1}i", len(items), *starts) + b"".join(items)
        data += bytes([section | 0x80]) + varint(len(table)) + b"\x04"
        data += bytes(-len(data) % 4) + table
    body = b"\x01\0\x02\x02\0" + varint(len(code + RETURN)) + code + RETURN
    return data + b"\x02" + varint(len(body)) + body + b"\0"


RETURN, YIELD, MAKE_TOKEN, IF = b"\x5c\0\0", b"\x6d\0\0", b"\x44\x03", b"\x32\0\0\x02\x01\0"
EARLY_RETURN = IF + b"\x01" + RETURN + b"\0"


def nested_bytecode(depth):
    return bytecode((IF + b"\x02") * depth + MAKE_TOKEN + (YIELD + b"\0") * depth)


def test_a_combiner_is_verified_before_it_is_copied():
    reduce_without_results = b"\x58\0\0\x01\x03\0\x01\0\x01\x01\x02\x01\x01\x01\x6d\0\x01\x01"
    with pytest.raises(tilewright.UserError, match=r"byte \d+: 'reduce'"):
        _C.read_bytecode(bytecode(reduce_without_results), "k", checked=True)


def julia(body, definitions=""):
    """`body` starts on line 3."""
    return (
        f"import cuTile as ct\nfunction k(x::ct.TileArray{{Float32,1}})\n{body}\nreturn\nend\n{definitions}"
    )


PAST_A_LIMIT = {
    "nested.tir": (lambda: nested_tir(201), f":202: {TOO_DEEP}"),
    "long.tir": (lambda: tir("barrier\n" * 3_000_000), f":250002: {TOO_LONG}"),
    "wide.tir": (lambda: tir("%x = splat %n : 8192x4096xi32\n"), f":2: 'splat': {TOO_WIDE}"),
    "axes.tir": (lambda: tir(f"%x = splat %n : {'1x' * 65}i32\n"), ":2: 'splat': the tile has too many axes"),
    "nested.ttir": (lambda: nested_ttir(201), f":202: {TOO_DEEP}"),
    "long.ttir": (lambda: module('"a"() : () -> ()\n' * 3_000_000), f":250000: {TOO_LONG}"),
    "inlined.ttir": (lambda: doubling_calls(60), TOO_LONG),
    "wide.ttir": (lambda: module('\n%x = "a"() : () -> tensor<8192x4096xi1>'), f":2: {TOO_WIDE}"),
    "results.ttir": (
        lambda: module(", ".join(f"%x{i}:65535" for i in range(9999))),
        "more results than types",
    ),
    "nested.tilebc": (lambda: nested_bytecode(201), TOO_DEEP),
    "returns.tilebc": (lambda: bytecode(EARLY_RETURN * 50_000), TOO_DEEP),
    "long.tilebc": (lambda: bytecode(MAKE_TOKEN * 3_000_000), TOO_LONG),
    "wide.tilebc": (lambda: bytecode(b"", (1 << 40, 1 << 40)), TOO_WIDE),
    "large.jl": (lambda: "1\n" * (3 << 20), ":1: the file is too large: the limit is 4194304 bytes"),
    "brackets.jl": (lambda: julia("(" * 100_000), f":3: {TOO_DEEP}"),
    "assignments.jl": (lambda: julia("a = " * 100_000 + "1"), f":3: {TOO_DEEP}"),
    "annotations.jl": (lambda: julia("a" + "::T" * 100_000), f":3: {TOO_DEEP}"),
    "leftward.jl": (lambda: julia("(" * 90 + "1" + (" + 1" * 100 + ")") * 90), f":3: {TOO_DEEP}"),
    "updates.jl": (lambda: julia("a[" * 50 + "1" + "] += 1" * 50), f":3: {TOO_DEEP}"),
    "tuples.jl": (lambda: julia("t = ct.bid(1);" + "t = (t, t);" * 60), f":3: {UNFOLDS_TOO_LONG}"),
    "calls.jl": (lambda: julia("f(ct.bid(1))", "f(n) = (f(n); f(n))"), f":6: {UNFOLDS_TOO_LONG}"),
    "bounds.jl": (lambda: julia("f(ct.bid(1))", "f(n::A) where {A<:B,B<:A} = n"), f":3: {UNFOLDS_TOO_DEEP}"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(capped, name):
    make, message = PAST_A_LIMIT[name]
    assert_refused(capped(name, make()), message)


@pytest.mark.parametrize(("name", "most"), [("k.ttir", 64 << 20), ("k.jl", 64 << 20), ("k.cubin", 1 << 30)])
def test_a_huge_file_is_not_read(capped, tmp_path, name, most):
    with open(tmp_path / name, "wb") as file:
        file.truncate(16 << 30)
    assert_refused(capped(name), f"{name}:1: the file is too large: the limit is {most} bytes")


def test_nor_is_an_endless_one(capped):
    assert_refused(capped("/dev/zero"), "the file is too large")


def long_chain_of_names():
    """Triton wraps a value's location in a new name at each assignment."""
    names = "".join(f'#l{i + 1} = loc("x"(#l{i}))\n' for i in range(5000))
    return (
        module(function("k", '"gpu.barrier"() : () -> () loc(#l5000)\n')) + '#l0 = loc("k.py":1:1)\n' + names
    )


WITHIN_THE_LIMITS = {
    "nested.tir": lambda: nested_tir(200),
    "wide.tir": lambda: tir("%x = splat %n : 4096x4096xi32\n"),
    "long.tir": lambda: tir("barrier\n" * 249_999),
    "nested.ttir": lambda: nested_ttir(200),
    "names.ttir": long_chain_of_names,
    "nested.tilebc": lambda: nested_bytecode(200),
    "returns.tilebc": lambda: bytecode(EARLY_RETURN * 199),
    "long.jl": lambda: julia("t = ct.load(x; index=1, shape=(16,))\n" + "t = t .* t .+ 1f0\n" * 5000),
}


@pytest.mark.parametrize("name", WITHIN_THE_LIMITS)
def test_within_the_limits(capped, name):
    assert capped(name, WITHIN_THE_LIMITS[name]()) == (0, "")


ONES = "%one = constant {value = 1} : i32\n%yes = constant {value = 1} : i1\n"


def long_chain_of_indices():
    """Analyses follow an address back by recursion."""
    start = "%r = iota {start = 0} : 256xi32\n%x0 = reshape %r : 16x16xi32\n%step = splat %n : 16x16xi32\n"
    links = "".join(f"%x{i + 1} = add %x{i}, %step : 16x16xi32\n" for i in range(15_000))
    end = "%base = splat %p : 16x16xptr<i32>\n%at = addptr %base, %x15000 : 16x16xptr<i32>\n"
    return tir(f"{ONES}{start}{links}{end}%all = splat %yes : 16x16xi1\nstore %at, %x0, %all\n")


def nested_loops():
    """A pass that goes round each loop twice would take 2^100 steps."""
    loops = "".join(f"for %one, %n, %one (%i{i}: i32) {{\nstore %p, %i{i}, %yes\n" for i in range(100))
    return tir(ONES + loops + "yield }\n" * 100)


@pytest.mark.parametrize("command", ["opt --pass check", "compile --emit tileir -o k.tileIR"])
@pytest.mark.parametrize("make", [long_chain_of_indices, nested_loops])
def test_the_passes_take_what_the_readers_do(capped, make, command):
    assert capped("k.tir", make(), command.split()) == (0, "")
