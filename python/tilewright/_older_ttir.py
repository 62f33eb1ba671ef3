"""Respells custom-form TTIR of an older Triton for the installed one. Each line keeps its number."""

import re

from tilewright._versions import triton_release

_DESCRIPTOR = re.compile(r"(!tt\.tensordesc<|tt\.make_tensor_descriptor .*, <)tensor<([^<>]*)>")
_CACHE_HINTS = re.compile(
    r"(?= cacheModifier = | evictionPolicy = )"
    r"(?: cacheModifier = (\w+))?(?: evictionPolicy = (\w+))?(?: \{([^{}\n]*)\})? :"
)


def _as_cache_policy(hints: re.Match[str]) -> str:
    modifier, eviction, others = hints.groups()
    policy = f"cache_modifier = {modifier or 'none'}, eviction_policy = {eviction or 'evict_normal'}"
    attributes = filter(None, [f"cachePolicy = #tt.cache_policy<{policy}>", others])
    return f" {{{', '.join(attributes)}}} :"


def respell(text: str) -> str:
    if triton_release() >= (3, 8):
        text = _DESCRIPTOR.sub(r"\1\2", text)
    if triton_release() >= (3, 9):
        text = _CACHE_HINTS.sub(_as_cache_policy, text)
    return text
