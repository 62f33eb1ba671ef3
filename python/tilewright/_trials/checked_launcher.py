"""The launcher under TILEWRIGHT_VERIFY=1. Once a variant has been checked, its launches stay in C++."""

from collections.abc import Sequence
from typing import Any

from tilewright._plugin import log
from tilewright._plugin.launcher import Launcher, signature_of
from tilewright._trials.candidates import Candidates
from tilewright._trials.launch import Launch
from tilewright._trials.trial import is_capturing, one_at_a_time, untraced
from tilewright._trials.verify import verify


class CheckedLauncher(Launcher):
    def __init__(self, source: Any, metadata: Any, ordinal: int) -> None:
        super().__init__(source, metadata, ordinal, checked=True)
        self._candidates: Candidates | None = None
        self._checked: set[str] = set()

    def check_variant(
        self,
        denied: str,
        grid: tuple[int, int, int],
        stream: int | None,
        function: Any,
        values: Sequence[Any],
    ) -> bool:
        """C++ calls this before a variant's launches, until it gives True."""
        if log.is_trial():
            return False
        if self._candidates is None:
            self._candidates = Candidates(self._source, self._metadata, self, function)
        launch = Launch.of(self._source, signature_of(self._source), grid, stream, function, values)
        if is_capturing(launch):  # It only says so.
            if denied not in self._checked:
                verify(self._candidates, launch, denied)
            return False
        with one_at_a_time:
            if denied not in self._checked:
                untraced(verify)(self._candidates, launch, denied)
                self._checked.add(denied)
        return True
