"""Times the native backend under several sets of options, beside stock Triton and the vendor.

    python ablation.py --only attention_4k                                  each technique off in turn
    python ablation.py --only gemm tw_tma=0 tw_persistent=1,tw_multicast=1  these sets instead
    python ablation.py --only conv2d --backend sim --small                  correctness only, no GPU

A figure is a speed as a ratio to the vendor's, followed by `/N` if the config that won is number N, and by
`*` if the kernel spills. `-` means that the options were refused, and `=` that they changed no code.
"""

import argparse
import ast
import statistics
import sys

import common

import tilewright
from tilewright._bench import runner, timing
from tilewright._bench.entrant import Entrant
from tilewright._bench.results import VENDOR
from tilewright._bench.suites import select
from tilewright._bench.suites.yardstick import CASES
from tilewright._techniques import TECHNIQUES

STOCK, DEFAULT = "stock", "default"
REFUSED, UNCHANGED = "-", "="


def parse_set(text):
    """Turns "tw_tma=0,num_stages=2" into launch options."""
    options = {}
    for setting in text.split(","):
        name, _, value = setting.partition("=")
        try:
            options[name] = ast.literal_eval(value)
        except (SyntaxError, ValueError):
            raise argparse.ArgumentTypeError(f"write {setting!r} as NAME=NUMBER") from None
        if name.removeprefix("tw_") in TECHNIQUES:
            options[name] = bool(options[name])
    return text.replace("tw_", ""), options


def parse_configs(text):
    return text if text in ("best", "each") else [int(number) for number in text.split(",")]


class Ablation:
    def __init__(self, args):
        sets = dict(args.sets or [parse_set(f"tw_{name}=0") for name in TECHNIQUES])
        self.args = args
        self.plan = runner.Plan([args.backend], small=args.small, rounds=args.rounds)
        self.columns = {} if args.backend != "native" else {STOCK: ("triton", {})}
        self.columns |= {label: (args.backend, options) for label, options in {DEFAULT: {}, **sets}.items()}
        self.rows = {}
        self.faulty = set()

    def config_numbers(self, case):
        return range(len(case.configs)) if self.args.configs in ("best", "each") else self.args.configs

    def launches(self, case):
        return [
            (backend, case.configs[number] | options)
            for backend, options in self.columns.values()
            for number in self.config_numbers(case)
        ]

    def visit(self, name, case):
        numbers = self.config_numbers(case)
        rows = {f"{name}/{n}": [n] for n in numbers} if self.args.configs == "each" else {name: numbers}
        for title, numbers in rows.items():
            cells, working = self.check(title, case, numbers)
            self.rows[title] = {"words": cells}
            rate = ""
            if not self.args.small:
                self.rows[title] |= self.time(case, working)
                rate = vendor_rate(case, self.rows[title]["ms"]["vendor"])
            self.print_row(title, rate, [self.cell(title, label, len(numbers) > 1) for label in self.columns])
        common.save(self.args.json, rows=self.rows)

    def check(self, title, case, numbers):
        """Gives a word for each column that has no figure, and the right entrants of the rest, by number."""
        words, working, code = {}, {}, {}
        for label, (backend, options) in self.columns.items():
            good, word = {}, REFUSED
            for number in numbers:
                entrant = Entrant(backend, case, case.configs[number] | options)
                entrant.qualify()
                if entrant.fault is None:
                    good[number] = entrant
                elif entrant.fault.kind != "refused":
                    word = entrant.fault.kind.upper()
                    print(f"{title} {label} config {number}: {entrant.fault}", flush=True)
                    if label != STOCK:
                        self.faulty.add(title)
            code[label] = {number: code_of(entrant) for number, entrant in good.items()}
            if not good:
                words[label] = word
            elif label not in (STOCK, DEFAULT) and code[label] == code[DEFAULT]:
                words[label] = UNCHANGED
            else:
                working[label] = good
        return words, working

    def time(self, case, working):
        finalists, winners = {VENDOR: Entrant(VENDOR, case, {})}, {}
        finalists[VENDOR].qualify()
        for label, entrants in working.items():
            finalists[label] = runner.fastest(list(entrants.values()), self.plan)
            winners[label] = next(number for number, each in entrants.items() if each is finalists[label])
        times = runner.race(list(finalists.values()), self.plan.rounds, timing.REPEATS, self.plan)
        return dict(
            ms={label: timing.median(times[entrant]) for label, entrant in finalists.items()},
            config=winners,
            resources={label: finalists[label].resources() for label in working},
        )

    def cell(self, title, label, show_config):
        row = self.rows[title]
        if label in row["words"] or self.args.small:
            return row["words"].get(label, "ok")
        config = f"/{row['config'][label]}" if show_config else ""
        spills = "*" if (row["resources"][label] or {}).get("spill_bytes") else ""
        return f"{ratio(row, label):.2f}{config}{spills}"

    def mean(self, label):
        ratios = [ratio(row, label) for row in self.rows.values()]
        return f"{statistics.geometric_mean(ratios):.2f}" if ratios and None not in ratios else ""

    def print_row(self, title, rate, cells):
        columns = (f"{cell:{max(len(label), 7)}}" for label, cell in zip(self.columns, cells, strict=True))
        print(f"{title:24}{rate:>12}  {' '.join(columns)}".rstrip(), flush=True)


def ratio(row, label):
    ms = row.get("ms", {})
    label = DEFAULT if row["words"].get(label) == UNCHANGED else label
    return ms["vendor"] / ms[label] if label in ms else None


def vendor_rate(case, ms):
    return f"{case.flops / ms / 1e9:.0f} TFLOP/s" if case.flops else f"{case.bytes / ms / 1e6:.0f} GB/s"


def code_of(entrant):
    with tilewright.backend(entrant.column):
        kernel = entrant.call()
    return kernel.asm.get("cuda"), getattr(kernel.metadata, "tw_plan", None)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", type=parse_set, metavar="NAME=VALUE,...", help="one column each")
    parser.add_argument("--only", default="", help="a regular expression for cases, or a group")
    parser.add_argument(
        "--configs",
        default="best",
        type=parse_configs,
        help="best: each column's best config (default); each: a row for each; 0,2: the best of these",
    )
    parser.add_argument("--backend", default="native", choices=("native", "sim"))
    parser.add_argument("--rounds", default=12, type=int, help="turns that each column takes, of 6 launches")
    parser.add_argument("--small", action="store_true", help="small sizes, no timing")
    parser.add_argument("--json", help="a file for the results, rewritten after each case")
    args = parser.parse_intermixed_args()
    if args.backend == "sim" and not args.small:
        parser.error("the simulator cannot be timed: add --small")
    cases = {name: CASES[name] for name in select(CASES, args.only)}
    if not cases:
        parser.error(f"no case or group matches {args.only!r}")

    ablation = Ablation(args)
    ablation.print_row("", "" if args.small else "vendor", list(ablation.columns))
    broken = common.for_each_case(cases, ablation.plan, ablation.launches, ablation.visit)
    if not args.small:
        ablation.print_row("geomean", "", [ablation.mean(label) for label in ablation.columns])
        print(common.card())
    return 1 if broken or ablation.faulty else 0


if __name__ == "__main__":
    sys.exit(main())
