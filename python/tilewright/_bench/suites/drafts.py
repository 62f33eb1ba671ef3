"""First drafts, whose block sizes nobody has tuned. They show what re-tiling is worth."""

import torch

from tilewright._bench.suites import first_drafts as first
from tilewright._bench.suites import styled_drafts as styled
from tilewright._bench.workload import Case

_CUBE, _SMALL = (4096, 4096, 4096), (200, 272, 224)


def _product(m: int, n: int, dtype: torch.dtype = torch.bfloat16, size: tuple[int, ...] = _CUBE) -> Case:
    config = dict(BM=m, BN=n, BK=32)
    return Case("dots", first.product, (config, dtype, size), (config, dtype, _SMALL))


def _attention(block: int, causal: bool) -> Case:
    config = dict(BM=block, BN=block)
    return Case(
        "dots",
        first.flash_attention,
        (config, causal, (4, 32, 4096, 128)),
        (config, causal, (1, 2, 200, 128)),
    )


_BANDED = dict(BM=64, BN=128, BK=32)

CASES = {
    "product_32": _product(32, 32),
    "product_64": _product(64, 64),
    "product_banded": Case("dots", first.banded_product, (_BANDED, _CUBE), (_BANDED, _SMALL)),
    "product_f32": _product(64, 64, torch.float32),
    "product_oversized": _product(128, 128, size=(256, 4096, 8192)),
    "attention_32": _attention(32, causal=False),
    "attention_64": _attention(64, causal=False),
    "attention_causal": _attention(64, causal=True),
    "add_128": Case("rows", first.add, (1 << 27,), (10001,)),
    "head_norm": Case("rows", first.head_norm, (1 << 20, 128), (49, 128)),
    "looped_norm": Case("rows", first.looped_norm, (16384, 8192), (3, 5008)),
    "column_sum": Case("rows", first.column_sum, (32768, 4096), (1100, 208)),
    "transpose_16": Case("rows", first.transpose, (8192, 16384), (200, 336)),
    "batched": Case("styled_dots", styled.batched, (32, 1024, 1024, 1024), (2, 144, 272, 80)),
    "linear_relu": Case("styled_dots", styled.linear_relu, (8192, 3072, 2048), _SMALL),
    "gated": Case("styled_dots", styled.gated, (4096, 4096, 2048), _SMALL),
    "gathered": Case("styled_dots", styled.gathered, _CUBE, _SMALL),
    "int8_weights": Case("styled_dots", styled.int8_weights, _CUBE, _SMALL),
    "grouped_decode": Case("styled_dots", styled.grouped_decode, (2048, 8, 2048), (16, 8, 128)),
    "lookup": Case("styled_rows", styled.lookup, (1 << 20, 128), (101, 128)),
    "rotary": Case("styled_rows", styled.rotary, (32768, 32), (21, 3)),
    "scalar_axpy": Case("styled_rows", styled.scalar_axpy, (1 << 24,), (1001,)),
    "bags": Case("styled_rows", styled.bags, (1 << 18, 64), (75, 64)),
    "matvec": Case("styled_rows", styled.matvec, (16384, 8192), (37, 1008)),
}
