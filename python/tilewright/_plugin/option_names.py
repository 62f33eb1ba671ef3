"""The launch options that we add to Triton's."""

from tilewright._techniques import TECHNIQUES

SWITCHES = (*(f"tw_{name}" for name in TECHNIQUES), "tw_approx", "tw_ftz", "tw_stock_abi")
"""Each is None, False or True."""
USER_OPTIONS = ("tw_backend", "tw_occupancy", *SWITCHES)
BRIDGE_OPTIONS = (
    "occupancy",
    "opt_level",
    "tileir_tileiras_path",
    "cluster_dims",
    "matrix_instr_nonkdim",
    "enable_autogen_alias_mem_token",
)
"""Those of NVIDIA's Triton-to-TileIR bridge. A kernel's own parameter may have such a name too."""
