"""Finds NVIDIA's Nsight Compute, runs a program under it, and reads what it prints."""

from tilewright._ncu.failures import NcuError, NotPermittedError, UnknownMetricError
from tilewright._ncu.program import Ncu, find, require
from tilewright._ncu.report import EXECUTION_MODEL, Launch, Report, Value, parse, read

__all__ = [
    "EXECUTION_MODEL",
    "Launch",
    "Ncu",
    "NcuError",
    "NotPermittedError",
    "Report",
    "UnknownMetricError",
    "Value",
    "find",
    "parse",
    "read",
    "require",
]
