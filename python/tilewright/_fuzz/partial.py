"""Writes ops that are undefined for some operands, behind the tests that make them legal."""

import contextlib
from collections.abc import Iterator

from tilewright._fuzz.choices import Choices
from tilewright._fuzz.draft import Draft, Int, Memory

_FAR = 2**28
"""An offset outside of all memory."""


def divisor(draft: Draft, c: Choices) -> Int:
    """A small number that is 0 in some or all programs, and that no loop changes."""
    if c.chance("by program", 0.5):
        part = c.pick("part", [part for part in draft.scope.parts if not part.is_trip])
        return Int(f"({part.index} % 3)", 0, 2)
    value = c.pick("value", [0, 0, 2])
    return Int(draft.argument(c, "divisor", value).text, 0, 2)


@contextlib.contextmanager
def unless_zero(draft: Draft, c: Choices) -> Iterator[None]:
    """A branch, or a loop that may have no iteration. It is loops that ops are hoisted out of."""
    d = divisor(draft, c)
    kind = c.weighted("guard", {"branch in a loop": 2, "empty loop": 2, "branch": 1})
    draft.features.add(f"guarded by {kind}")
    with contextlib.ExitStack() as stack:
        if kind != "branch":
            trips = d if kind == "empty loop" else draft.argument(c, "trips", 2)
            stack.enter_context(draft.block(f"for {draft.name('t')} in range({trips})", trips=2))
        if kind != "empty loop":
            stack.enter_context(draft.block(f"if {d} {c.pick('test', ['!= 0', '> 0'])}"))
        draft.scope.nonzero.append(d)
        yield


def number(draft: Draft, c: Choices, d: Int) -> Int:
    """A scalar from 0 to 2, by an op that needs `d` to be positive."""
    n = draft.argument(c, "n", c.pick("n", [7, 100, 2**31 - 1]))
    kind = c.weighted("op", {"quotient": 3, "remainder": 2, "shift": 1, "loading asm": 1})
    draft.features.add(f"guarded {kind}")
    if kind == "loading asm":
        table = draft.buffer(c, "table", Memory("int32", 0, 2))
        at = f"{table.name} + ({d} <= 0).to(tl.int32) * {_FAR}"
        return Int(
            f"tl.inline_asm_elementwise('ld.global.b32 $0, [$1];', '=r,l', [{at}], tl.int32, True, 1)", 0, 2
        )
    if kind == "shift":
        return Int(f"(({n} >> (tl.minimum({d}, 9) - 1)) % 3)", 0, 2)
    cast = c.pick("type", ["", "", ".to(tl.uint32)", ".to(tl.int64)"])
    return Int(f"({n}{cast} {'//' if kind == 'quotient' else '%'} {d}{cast} % 3).to(tl.int32)", 0, 2)
