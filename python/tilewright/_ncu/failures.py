"""Turns ncu's error lines into an exception that names the cause and the fix."""

import re
from collections.abc import Sequence

from tilewright._errors import UserError


class NcuError(UserError):
    """ncu measured nothing, or printed something that cannot be read."""


class NotPermittedError(NcuError):
    """The driver keeps the GPU's counters from this user."""


class UnknownMetricError(NcuError):
    """One metric that ncu does not know fails its whole run."""

    def __init__(self, message: str, metric: str) -> None:
        super().__init__(message)
        self.metric = metric


def failure(errors: Sequence[str], where: str) -> NcuError:
    for error in errors:
        if "ERR_NVGPUCTRPERM" in error:
            return NotPermittedError(
                f"{where}: this user may not read the GPU's performance counters (ERR_NVGPUCTRPERM). Run as "
                "root, and in a container add --cap-add=SYS_ADMIN. Or have an administrator put "
                "`options nvidia NVreg_RestrictProfilingToAdminUsers=0` in a file in /etc/modprobe.d, "
                "and reboot"
            )
        if found := re.search(r"Failed to find metric (?:regex:\^)?((?:\w|\\?\.(?=\w))+)", error):
            metric = found[1].replace("\\", "")
            return UnknownMetricError(
                f"{where}: ncu knows no metric {metric}. One that a section derives can only be collected "
                "with that section, and others need a newer ncu",
                metric,
            )
        if "driver resource was unavailable" in error:
            return NcuError(
                f"{where}: another tool holds the GPU's performance counters. Stop it, or pause DCGM with "
                "`dcgmi profile --pause`"
            )
    return NcuError(f"{where}: {' '.join(errors)}")
