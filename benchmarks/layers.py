"""These kernels are part of `tilewright bench`."""

from tilewright._bench.suites.layers import *  # noqa: F403
