"""What the scripts here share. Checking and timing are those of `tilewright bench`."""

import contextlib
import json
import traceback
from collections.abc import Callable, Iterable, Mapping

import torch
import triton

import tilewright
from tilewright._bench import runner
from tilewright._bench.precompile import Precompiler
from tilewright._bench.workload import Case, Config, Workload

FORMAT = 1


def on(backend: str) -> contextlib.AbstractContextManager[None]:
    """`triton` is stock Triton, with none of the plug-in installed."""
    return contextlib.nullcontext() if backend == "triton" else tilewright.backend(backend)


def for_each_case(
    cases: Mapping[str, Case],
    plan: runner.Plan,
    launches: Callable[[Workload], Iterable[tuple[str, Config]]],
    visit: Callable[[str, Workload], None],
) -> set[str]:
    """Gives the names of the cases that raised. Each (backend, config) of `launches` is compiled ahead."""

    def entries(workload: Workload) -> list[runner.Entry]:
        return [(backend, workload, config) for backend, config in launches(workload)]

    failed = set()
    with Precompiler() if plan.device == "cuda" else contextlib.nullcontext() as precompiler:
        for name, make in runner.workloads(cases, plan, precompiler, entries):
            try:
                visit(name, make())
            except Exception:  # One broken case must not cost the figures of the rest.
                print(f"{name}: BROKEN", traceback.format_exc(limit=-3), flush=True)
                failed.add(name)
    return failed


def card() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_initialized() else "cpu"


def save(path: str | None, **contents: object) -> None:
    if path:
        with open(path, "w") as file:
            json.dump(dict(format=FORMAT, card=card(), triton=triton.__version__, **contents), file, indent=1)
