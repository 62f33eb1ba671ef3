"""Runs the self-test's kernels, in a process that a fault or a hang on the card may cost.

It prints one Result a line, as JSON.
"""

import json
from typing import Any

from tilewright._self_test.verdict import Result

# Cases of the yardstick. Each runs with the first of its configs that stock Triton can compile.
KERNELS = (
    "matmul_4k",
    "matmul_ragged",
    "matmul_descriptors",
    "linear_gelu",
    "batched_matmul",
    "block_scaled_fp8",
    "routed_matmul",
    "int4_matmul",
    "attention_1k_causal",
    "attention_d64",
)


def examine(name: str, ours: str = "native", stock: str = "triton", device: str = "cuda") -> Result:
    from tilewright._bench import timing
    from tilewright._bench.entrant import Entrant
    from tilewright._bench.suites.yardstick import CASES

    workload = CASES[name].workload(small=device != "cuda", device=device)

    def qualified(backend: str, config: Any) -> Entrant:
        entrant = Entrant(backend, workload, config)
        entrant.qualify()
        return entrant

    for config in workload.configs:
        if not (rival := qualified(stock, config)).fault:
            break
    if rival.fault:
        return Result(name, f"stock Triton cannot run it: {rival.fault.reason}")
    if not (entrant := qualified(ours, config)).fault:
        rounds = (4, 5) if device == "cuda" else (1, 1)
        turns = timing.race([(each.turn, each.call) for each in (rival, entrant)], *rounds, device=device)
        entrant.check()  # A race may show only once the card is warm.
    if fault := entrant.fault or rival.fault:
        return Result(name, fault.reason)
    return Result(name, speed=timing.median(turns[0]) / timing.median(turns[1]))


def main(**where: str) -> None:
    from tilewright._bench.entrant import describe

    for name in KERNELS:
        try:
            result = examine(name, **where)
        except Exception as error:  # After a fault on the card, torch's own calls fail too.
            result = Result(name, describe(error))
        print(json.dumps(vars(result)), flush=True)


if __name__ == "__main__":
    main()
