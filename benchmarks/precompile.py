"""The package's precompiler, for the backends as these scripts select them."""

import functools

from workload import on

from tilewright._bench import precompile

Precompiler = functools.partial(precompile.Precompiler, on)
