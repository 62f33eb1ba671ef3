"""Sets what Nsight Compute saw against what the log says."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tilewright import _ncu
from tilewright._provenance.log import Launch

_Key = tuple[int | None, str | None]


class Witness:
    """Launches are compared in groups, by process and entry point: threads launch in no fixed order."""

    def __init__(self, report: _ncu.Report, logged: Iterable[tuple[Launch | None, int]]) -> None:
        self.names_models = any(launch.execution_model for launch in report.launches)
        """If not, ncu can confirm only that each launch happened."""
        seen: dict[_Key, Counter[str | None]] = defaultdict(Counter)
        for profiled in report.launches:
            seen[profiled.process, profiled.kernel][profiled.execution_model] += 1

        said: dict[_Key, Counter[str | None]] = defaultdict(Counter)
        captured: dict[_Key, set[str | None]] = defaultdict(set)
        for launch, count in logged:
            if launch is not None and launch.device != "cpu":
                model = launch.execution_model if self.names_models else None
                said[launch.pid, launch.entry][model] += 0 if launch.capture else count
                if launch.capture:
                    captured[launch.pid, launch.entry].add(model)

        self._objections = {key: _compare(said[key], seen[key], captured[key]) for key in said}
        self.others = sum(models.total() for key, models in seen.items() if key not in said)
        """Launches of kernels that the log does not name, such as torch's own."""

    def objection(self, launch: Launch) -> str | None:
        return self._objections.get((launch.pid, launch.entry))


def _compare(said: Counter[str | None], seen: Counter[str | None], captured: set[str | None]) -> str | None:
    # The log has a graph's launch once, and ncu each time that the graph is replayed.
    differing = [
        model
        for model in {*said, *seen}
        if seen[model] < said[model] or (seen[model] > said[model] and model not in captured)
    ]
    if not differing:
        return None
    if seen.total() == said.total() or any(model not in said for model in differing):
        return "ncu saw another execution model"
    return f"ncu saw {'fewer' if seen.total() < said.total() else 'more'} launches of it than the log has"
