"""What the planner decides, unless told by the option of that name."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Techniques:
    tw_specialize: bool | None = None
    tw_tma: bool | None = None
    tw_persistent: bool | None = None
    tw_multicast: bool | None = None
    tw_defer_store: bool | None = None
    tw_wgmma: bool | None = None
    tw_rotate: bool | None = None
    tw_overlap: bool | None = None
    tw_ping_pong: bool | None = None
    tw_resident: bool | None = None
    tw_skip_masks: bool | None = None
    tw_reorder: bool | None = None
    tw_chunk: bool | None = None
    tw_copiers: bool | None = None
    tw_transform: bool | None = None
    tw_epilogue: bool | None = None
    tw_prefetch_epilogue: bool | None = None
    tw_issuer: bool | None = None
    tw_issue_all: bool | None = None
    tw_correction: bool | None = None
    tw_pair: bool | None = None
    tw_launch_control: bool | None = None
    tw_shape_classes: bool | None = None
    tw_even_rounds: bool | None = None
    tw_look_ahead: bool | None = None
    tw_load_ahead: bool | None = None
    tw_more_warps: bool | None = None
    tw_merge: bool | None = None
    tw_split: bool | None = None
    tw_jam: bool | None = None
    tw_transpose: bool | None = None


TECHNIQUES = tuple(field.name.removeprefix("tw_") for field in dataclasses.fields(Techniques))
RETILINGS = ("merge", "split", "jam", "transpose")
OWN_TILES = "own-tiles"
"""How each assumption starts whose denial asks for a re-tiling."""
