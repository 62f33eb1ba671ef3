"""The text and plots that figures.py puts into the manual. Each function takes the results, by suite."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean
from typing import Any

from tilewright._reports import Bars, Lines, Series

Data = dict[str, Any]
Results = dict[str, Data]

SLOWER = 0.95
"""A speed-up below this is a loss, and not noise."""
MOST_LOSSES_NAMED, LONGEST_NAME = 8, 72
SHORTEST_US = 5
BACKENDS = {"triton": "Stock Triton", "native": "Tilewright"}
GROUPS = {
    "gemm": "Matrix products, against cuBLAS",
    "attention": "Attention, against cuDNN",
    "memory": "Memory-bound kernels, against a copy",
    "dots": "First drafts with dots, against cuBLAS or cuDNN",
    "rows": "First drafts without dots, against a copy",
}
SERVING_GROUPS = {
    "prefill": "Attention, prefill",
    "decode": "Attention, decode",
    "moe": "Mixtures of experts",
    "linear": "Quantized and batch-invariant products",
    "lora": "LoRA",
    "recurrent": "Mamba and the delta rule",
    "rows": "Sampling, norms and quantizers",
}
TRAINING_GROUPS = {"model": "Inductor's, in whole models", "fla": "flash-linear-attention", "liger": "Liger"}


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return (
            "| "
            + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
            + " |"
        )

    return "\n".join([line(heads), "|---|" + "--:|" * (len(heads) - 1), *map(line, rows)])


def timed(result: Data, group: str | None = None) -> dict[str, Data]:
    """The cases that were right, and have a time on both compilers."""
    return {
        name: case
        for name, case in result["cases"].items()
        if group in (None, case["group"])
        and name not in result["failed"]
        and all(0 < (case["ms"].get(backend) or 0) < math.inf for backend in BACKENDS)
    }


def speed_ups(cases: dict[str, Data]) -> dict[str, float]:
    return {name: case["ms"]["triton"] / case["ms"]["native"] for name, case in cases.items()}


def of_vendor(cases: Iterable[Data]) -> list[float]:
    """Stock's speed and ours as shares of the vendor's, and the speed-up. Each is a geometric mean."""
    times = [case["ms"] for case in cases]
    stock, ours = (geometric_mean(ms["vendor"] / ms[backend] for ms in times) for backend in BACKENDS)
    return [stock, ours, ours / stock]


def spread(gains: dict[str, float]) -> list[object]:
    return [
        len(gains),
        geometric_mean(gains.values()),
        sum(gain < SLOWER for gain in gains.values()),
        min(gains.values()),
    ]


SPREAD = ["Count", "Speed-up, geometric mean", f"Below {SLOWER}", "Worst"]


def losses(gains: dict[str, float]) -> str:
    worst = sorted((gain, name) for name, gain in gains.items() if gain < SLOWER)
    named = ", ".join(f"`{name[:LONGEST_NAME]}` {gain:.2f}" for gain, name in worst[:MOST_LOSSES_NAMED])
    more = f", and {len(worst) - MOST_LOSSES_NAMED} more" * (len(worst) > MOST_LOSSES_NAMED)
    return f"Slower than stock: {named}{more}." if worst else f"None is below {SLOWER} of stock's speed."


def source(results: Results, suite: str) -> str:
    result = results[suite]
    untimed = [name for name, case in result["cases"].items() if "ms" in case and name not in timed(result)]
    left_out = sorted({*result["failed"], *untimed}) if suite != "advice" else []
    parts = [
        f"[Measured](../benchmarks/results/{suite}.json) on an {result['card']},",
        f"at commit `{result['commit']}`.",
        result["note"],
        f"**Failed, and left out:** {', '.join(f'`{name}`' for name in left_out)}." if left_out else "",
    ]
    return " ".join(filter(None, parts))


def rate(case: Data) -> str:
    ms = case["ms"]["vendor"]
    return (
        f"{case['flops'] / ms / 1e9:.0f} TFLOP/s" if case["flops"] else f"{case['bytes'] / ms / 1e6:.0f} GB/s"
    )


def against_vendor(results: Results, suite: str) -> str:
    rows: list[Sequence[object]] = []
    for group, title in GROUPS.items():
        if cases := timed(results[suite], group):
            rows.append([f"**{title}**", "", *(f"**{x:.2f}**" for x in of_vendor(cases.values()))])
            rows += [[f"`{name}`", rate(case), *of_vendor([case])] for name, case in cases.items()]
    return (
        f"{table(['Case', 'Baseline', 'Stock', 'Tilewright', 'Speed-up'], rows)}\n\n{source(results, suite)}"
    )


def serving(results: Results) -> str:
    groups = {title: timed(results["serving"], group) for group, title in SERVING_GROUPS.items()}
    everything = timed(results["serving"])
    rows = [
        [title, *spread(speed_ups(cases)), of_vendor(cases.values())[1]]
        for title, cases in (groups | {"**All**": everything}).items()
        if cases
    ]
    heads = ["Kernels", *SPREAD, "Of the ceiling"]
    return f"{table(heads, rows)}\n\n{losses(speed_ups(everything))}\n{source(results, 'serving')}"


def training_gains(results: Results, group: str = "") -> dict[str, float]:
    return {
        f"{case_name.partition(':')[2]}: {name}": stock / ours
        for case_name, case in results["training"]["cases"].items()
        for name, launches, stock, ours in case["kernels"]
        if case_name.startswith(group) and stock >= SHORTEST_US * launches
    }


def training(results: Results) -> str:
    groups = {
        title: training_gains(results, group) for group, title in (TRAINING_GROUPS | {"": "**All**"}).items()
    }
    parts = [
        table(["Kernels", *SPREAD], ([title, *spread(gains)] for title, gains in groups.items() if gains))
    ]
    steps = [
        [
            f"`{name.partition(':')[2]}`",
            *(case[key][0] / case[key][1] for key in ("triton_us", "gpu_us", "step_ms")),
        ]
        for name, case in results["training"]["cases"].items()
        if all(case.get("step_ms", [None]))
    ]
    if steps:
        parts.append(table(["Speed-up of a step of", "Triton's kernels", "All kernels", "Wall time"], steps))
    return "\n\n".join([*parts, f"{losses(training_gains(results))}\n{source(results, 'training')}"])


def cliffs(results: Results) -> str:
    gains = speed_ups(timed(results["cliffs"], "as written"))
    mean = geometric_mean(gains.values())
    return (
        f"Over {len(gains)} of them, the speed-up is {mean:.2f} as a geometric mean. "
        f"{losses(gains)}\n{source(results, 'cliffs')}"
    )


def advice(results: Results) -> str:
    result = results["advice"]
    rows = [
        [
            f"`{name}`",
            f"`{case['advice'][0]['kind']}`",
            case["advice"][0]["gain"],
            case["before_us"] / case["after_us"],
        ]
        if case["advice"]
        else [f"`{name}`", "none", "", case["before_us"] / case["after_us"]]
        for name, case in result["cases"].items()
    ]
    bests = result["best_configs"].values()
    errors = sorted(abs(case["predicted_us"] / case["recorded_us"] - 1) for case in bests)
    advised, median = sum(bool(case["advice"]) for case in bests), errors[len(errors) // 2]
    return (
        f"{table(['Slow kernel', 'First advice', 'Predicted gain', 'Measured gain'], rows)}\n\n"
        f"Of the yardstick's {len(bests)} best configs, {advised} get advice. "
        f"Their predicted times are off by {median:.0%} in the median, and {errors[-1]:.0%} at most.\n"
        f"{source(results, 'advice')}"
    )


def headline(results: Results) -> str:
    tuned = [
        (title, timed(results[suite], group))
        for suite in ("yardstick", "first_drafts")
        for group, title in GROUPS.items()
    ]
    means = [[title, len(cases), *of_vendor(cases.values())[:2]] for title, cases in tuned if cases]
    gains = {
        "The yardstick and the first drafts, as above": speed_ups(
            {k: v for _, cases in tuned for k, v in cases.items()}
        ),
        "vLLM's and SGLang's own kernels": speed_ups(timed(results["serving"])),
        "Training: Inductor, flash-linear-attention, Liger": training_gains(results),
        "Small kernels that each isolate a hard case": speed_ups(timed(results["cliffs"], "as written")),
    }
    suites = [results[suite] for suite in ("yardstick", "first_drafts", "serving", "training", "cliffs")]
    cards = " and an ".join(dict.fromkeys(suite["card"] for suite in suites))
    failed = sum(len(suite["failed"]) for suite in suites)
    return "\n\n".join(
        [
            f"On an {cards}, as geometric means."
            + f" Cases that failed, and are left out: {failed}." * bool(failed),
            table(["Share of the baseline's speed", "Count", "Stock Triton", "Tilewright"], means),
            table(
                ["Against stock Triton", *SPREAD], ([title, *spread(each)] for title, each in gains.items())
            ),
        ]
    )


def yardstick_plot(results: Results) -> Bars:
    cases = timed(results["yardstick"])
    series = [
        Series(title, [round(case["ms"]["vendor"] / case["ms"][backend], 4) for case in cases.values()])
        for backend, title in BACKENDS.items()
    ]
    title = f"Plain Triton kernels ({results['yardstick']['card']})"
    return Bars(title, list(cases), series, "Speed / cuBLAS, cuDNN or a copy", reference=1, spec=".2f")


def block_shapes_plot(results: Results) -> Lines:
    result = results["block_shapes"]
    order = sorted(range(len(result["ms"]["triton"])), key=lambda i: -result["ms"]["triton"][i])
    series = [
        Series(title, [round(result["vendor_ms"] / result["ms"][backend][i], 4) for i in order])
        for backend, title in BACKENDS.items()
    ]
    title = f"A 4096³ bf16 product with each block shape from 16 to 128 ({result['card']})"
    x_label = "Block shapes, from stock's slowest to its fastest"
    return Lines(title, range(1, len(order) + 1), series, x_label, "Speed / cuBLAS", reference=1)


BLOCKS: dict[str, Callable[[Results], str]] = {
    "headline": headline,
    "yardstick": lambda results: against_vendor(results, "yardstick"),
    "first_drafts": lambda results: against_vendor(results, "first_drafts"),
    "serving": serving,
    "training": training,
    "cliffs": cliffs,
    "advice": advice,
}
PLOTS: dict[str, Callable[[Results], Bars | Lines]] = {
    "yardstick.svg": yardstick_plot,
    "block_shapes.svg": block_shapes_plot,
}
