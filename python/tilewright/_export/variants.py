"""Compiles every variant that an exported launcher can ask for."""

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any

from tilewright import _C
from tilewright._plugin.building import BINARY_STAGE, best_plan
from tilewright._plugin.options import Options


@dataclasses.dataclass(frozen=True)
class Variant:
    key: str
    """As in src/launch/select_variant.h."""
    plan: dict[str, Any]
    cubin: bytes
    report: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Specialization:
    divisors: list[int]
    """Of each argument."""
    variants: list[Variant]


def compile_all(ir: str, file: str, options: Options) -> list[Specialization]:
    """Triton's IR holds for arguments as round as those of one launch. So a second copy assumes nothing."""
    forms = dict.fromkeys(_C.prepare(each, file) for each in (ir, _C.without_divisors(ir, file)))
    return [
        Specialization(
            [divisor for _, _, divisor in _C.parameters_of(prepared, file)],
            list(_variants(prepared, options)),
        )
        for prepared in forms
    ]


def _variants(prepared: str, options: Options) -> Iterator[Variant]:
    digest = hashlib.sha256(prepared.encode()).hexdigest()
    keys = [""]
    for key in keys:  # It grows.
        denied = ",".join(filter(None, (options.tw_denied, key)))
        program, products, report = best_plan(
            prepared, dataclasses.replace(options, tw_denied=denied), digest
        )
        keys += [each for each in _C.eager_successors(key, program.plan) if each not in keys]
        yield Variant(key, program.plan, products[BINARY_STAGE], report)
