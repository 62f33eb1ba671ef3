"""Checks real libraries' kernels against PyTorch, with no fallback, and times them beside stock Triton.

    python libraries.py --backends triton,native [--only REGEX] [--triton CHECKOUT] [--json FILE]

Each case runs on each backend in a process of its own, as a user's program would. The processes compile and
check side by side, and are then timed one at a time. A time is the whole call's, host included, forward and
backward where there is one. Every autotuner is cut to one config, the same on each backend.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

FORMAT = 1
TOLERANCE = 2e-2

# name: what it needs. The slowest to compile come first.
CASES = {
    "transformer_step": "torch",
    "flex_attention": "torch",
    "fla_gated_delta_rule": "fla",
    "fla_gla": "fla",
    "max_autotune_matmul": "torch",
    "helion_matmul": "helion",
    "liger_rms_norm": "liger_kernel",
    "liger_rope": "liger_kernel",
    "liger_swiglu": "liger_kernel",
    "liger_linear_cross_entropy": "liger_kernel",
    **dict.fromkeys(
        [
            "tutorial_attention",
            "tutorial_persistent_matmuls",
            "tutorial_grouped_matmuls",
            "tutorial_matmul",
            "tutorial_layer_norm",
            "tutorial_softmax",
            "tutorial_elementwise",
        ],
        "TRITON_CHECKOUT",
    ),
}


def lacks(name):
    """Why the case cannot run here, if so."""
    need = CASES[name]
    if need == "TRITON_CHECKOUT":
        return None if os.environ.get(need) else f"needs a checkout of Triton in {need}"
    return None if importlib.util.find_spec(need) else f"needs the package {need}"


class Trial:
    """One case on one backend. Its process answers once when it has checked, and again when asked to time."""

    script = "library_cases.py"
    tolerance = TOLERANCE

    def __init__(self, name, backend, small=False, size="full"):
        self.name, self.backend, self.size = name, backend, "small" if small else size
        self.result = {}

    def check(self, limit):
        start = time.monotonic()
        self.complaints = tempfile.TemporaryFile("w+")  # noqa: SIM115
        variables = dict(
            TILEWRIGHT="0" if self.backend == "triton" else self.backend, TILEWRIGHT_FALLBACK="0"
        )
        defaults = dict(TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
        script = os.path.join(os.path.dirname(os.path.abspath(__file__)), self.script)
        self.process = subprocess.Popen(
            [sys.executable, script, self.name, self.backend, self.size],
            env=defaults | dict(os.environ) | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.complaints,
            text=True,
            start_new_session=True,
        )
        self._listen(limit)
        self.result["seconds_to_check"] = round(time.monotonic() - start, 1)
        if "fault" not in self.result and not all(error < self.tolerance for error in self.result["errors"]):
            self.result["fault"] = f"WRONG, with relative errors {self.result['errors']}"
        if "fault" in self.result:
            self.stop()

    def time(self, limit):
        if "fault" not in self.result:
            print(file=self.process.stdin, flush=True)
            self._listen(limit)

    def stop(self):
        if hasattr(self, "process") and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def _listen(self, limit):
        if not select.select([self.process.stdout], [], [], limit)[0]:
            self.result["fault"] = f"no answer in {limit} s. {self._complaints()}"
        elif line := self.process.stdout.readline():
            self.result |= json.loads(line)
        else:
            self.result["fault"] = self._complaints() or "it died"

    def _complaints(self):
        self.complaints.seek(0)
        return self.complaints.read()[-2500:]

    def cell(self):
        if "fault" in self.result:
            return "FAILED"
        timing = f"{self.result['ms']:.3f} ms, " if "ms" in self.result else ""
        return f"{timing}error {max(self.result['errors']):.0e}"


@contextlib.contextmanager
def checked(rows, jobs, limit, path, **facts):
    """Gives all trials of `rows`, checked and ready to be timed. Then it ends them, and saves to `path`."""
    trials = [trial for row in rows.values() for trial in row]

    def check(trial):
        trial.check(limit)
        seconds, fault = trial.result["seconds_to_check"], trial.result.get("fault", "right")
        print(f"{trial.name} on {trial.backend}, after {seconds} s: {fault}", flush=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pool = ThreadPoolExecutor(jobs)
    try:
        list(pool.map(check, trials))
        yield trials
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for trial in trials:
            trial.stop()
        if path:
            cases = {name: {trial.backend: trial.result for trial in row} for name, row in rows.items()}
            with open(path, "w") as file:
                json.dump(dict(format=FORMAT, **facts, cases=cases), file, indent=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backends", default="triton,native", type=lambda text: text.split(","))
    parser.add_argument("--only", default="", help="a regular expression for cases")
    parser.add_argument("--triton", help="a checkout of Triton, for its tutorials; default: $TRITON_CHECKOUT")
    parser.add_argument("--small", action="store_true", help="small sizes, no timing")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--limit", type=int, default=150, help="seconds for a process to compile and check")
    parser.add_argument("--json", help="a file for the results")
    args = parser.parse_args()
    if args.triton:
        os.environ["TRITON_CHECKOUT"] = args.triton
    rows = {}
    for name in filter(re.compile(args.only).search, CASES):
        if reason := lacks(name):
            print(f"{name}: skipped, {reason}")
        else:
            rows[name] = [Trial(name, backend, args.small) for backend in args.backends]
    with checked(rows, args.jobs, args.limit, args.json) as trials:
        print(f"\n{'':28}" + "".join(f"{backend:>26}" for backend in args.backends))
        for name, row in rows.items():
            for trial in () if args.small else row:
                trial.time(20)
            times = [trial.result.get("ms") for trial in row]
            ratio = f"{times[0] / times[-1]:8.2f}" if all(times) else ""
            print(f"{name:28}" + "".join(f"{trial.cell():>26}" for trial in row) + ratio, flush=True)
    # Stock Triton's own faults are printed, but fail no case.
    return int(not trials or any("fault" in trial.result for trial in trials if trial.backend != "triton"))


if __name__ == "__main__":
    sys.exit(main())
