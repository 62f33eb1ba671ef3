"""What `tilewright doctor --self-test` prints."""

import sys

from tilewright._cli import output
from tilewright._errors import UserError


def run(as_json: bool) -> int:
    import torch

    from tilewright._plugin.untested_gpus import needs_self_test
    from tilewright._self_test.run import self_test
    from tilewright._self_test.verdict import LEAST_SPEED

    if not torch.cuda.is_available():
        raise UserError("the self-test needs a GPU, and torch sees none. Run `tilewright doctor`")
    major, minor = torch.cuda.get_device_capability()
    sm = 10 * major + minor
    print("Checking and timing native against stock Triton. This takes a minute or two.", file=sys.stderr)
    verdict = self_test(sm)
    status = output.SUCCESS if verdict.outcome == "passed" else output.FAILED
    if as_json:
        output.print_json({**verdict.as_json(), "file": str(verdict.subject.file)})
        return status

    for result in verdict.results:
        found = (
            f"FAILED: {result.fault}" if result.fault else f"right, at {result.speed:.2f} of stock's speed"
        )
        print(f"{result.kernel:22}{found}")
    subject = verdict.subject
    print(f"\n{subject.card} ({subject.target}), driver {subject.driver}: {verdict.outcome}")
    if verdict.speed is not None:
        print(f"The geometric mean is {verdict.speed:.2f} of stock's speed, and {LEAST_SPEED} passes.")
    if needs_self_test(sm):
        print(
            "New processes will use native here."
            if status == output.SUCCESS
            else "Stock Triton keeps its kernels here."
        )
    print(f"Stored in {subject.file}")
    return status
