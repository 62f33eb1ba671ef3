"""What a workload file of `tilewright bench` imports. docs/bench.md has an example."""

from tilewright._bench.workload import Case, Workload, device_copy

__all__ = ["Case", "Workload", "device_copy"]
