"""Sorts a kernel into a category by what its TTIR computes, never by its name. Only reports use this."""

import re

_OP = re.compile(r'\s*(?:(%[^=]+) = )?"?(\w+\.\w+)(.*)')
_VALUE = re.compile(r"%[\w$.-]+")
_EXPONENTIAL = re.compile(r'math\.exp2?\b|"__nv_(fast_)?exp2?f?"|ex2\.approx')
_DOTS = ("tt.dot", "tt.dot_scaled")
_LOADS = ("tt.load", "tt.descriptor_load", "tt.atomic_rmw", "tt.atomic_cas")
_ADDRESSING = ("tt.addptr", "tt.int_to_ptr", "tt.descriptor_gather", "tt.descriptor_scatter")


def category_of(ttir: str) -> str:
    """The first that applies of attention, product, pointer-heavy, norm and elementwise."""
    found = set()
    behind: dict[str, set[str]] = {}  # For each value, what it was computed from.
    for line in ttir.splitlines():
        if not (op := _OP.match(line)):
            continue
        results, name, rest = op.groups("")
        sources = set().union(*(behind.get(operand, ()) for operand in _VALUE.findall(rest)))
        if name in _DOTS:
            found.add("attention" if "scores" in sources else "product")
            sources.add("dot")
        elif name in _ADDRESSING and "load" in sources:
            found.add("pointer-heavy")
        elif name in ("tt.reduce", "tt.scan"):
            found.add("norm")
        elif name in _LOADS:
            sources = {"load"}
        elif "dot" in sources and _EXPONENTIAL.search(line):
            sources.add("scores")
        behind |= dict.fromkeys(_VALUE.findall(results), sources)
    return next(
        (each for each in ("attention", "product", "pointer-heavy", "norm") if each in found), "elementwise"
    )
