"""cuTile Python to cuTile.jl: the glue around src/translate and src/julia. It imports no torch."""
