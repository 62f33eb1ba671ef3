"""Names for people, of the kernels that Inductor generates."""

import re

_KINDS = {
    "poi": "pointwise",
    "red": "reduction",
    "per": "reduction",
    "tem": "template",
    "for": "foreach",
    "spl": "scan",
}
_GENERATED = re.compile(rf"triton_({'|'.join(_KINDS)})_fused_(?:(.+)_)?(\d+)")
_MOVES_NOTHING = {
    "view",
    "unsafe_view",
    "t",
    "transpose",
    "permute",
    "expand",
    "squeeze",
    "unsqueeze",
    "detach",
}
_MOST_OPS = 4


def readable_name(name: str) -> str:
    """`triton_per_fused_add_native_layer_norm_3` becomes `add + layer_norm (reduction 3)`."""
    if not (parts := _GENERATED.fullmatch(name)):
        return name
    ops = list(dict.fromkeys(op.strip("_").removeprefix("native_") for op in _ops_in(parts[2] or "")))
    ops = [op for op in ops if op not in _MOVES_NOTHING] or ops
    listed = " + ".join(ops[:_MOST_OPS]) + f" + {len(ops) - _MOST_OPS} more" * (len(ops) > _MOST_OPS)
    return f"{listed or 'fused'} ({_KINDS[parts[1]]} {parts[3]})"


def _ops_in(joined: str) -> list[str]:
    """Their own names hold underscores too, so each is the longest that torch knows."""
    import torch

    words, ops = joined.split("_"), []
    while words:
        names = ["_".join(words[:count]) for count in range(len(words), 0, -1)]
        known = (
            n
            for n in names
            if not n.endswith("_") and n and (hasattr(torch.ops.aten, n) or hasattr(torch.ops.prims, n))
        )
        ops.append(next(known, words[0]))
        del words[: ops[-1].count("_") + 1]
    return [op for op in ops if op]
