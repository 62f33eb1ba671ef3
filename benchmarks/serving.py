"""These kernels are part of `tilewright bench`."""

from tilewright._bench.suites.serving import *  # noqa: F403
