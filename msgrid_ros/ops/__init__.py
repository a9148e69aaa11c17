"""The model's operations. `plain.py` defines them; `engine.py` picks the kernels that run them."""

from msgrid_ros.ops import plain
from msgrid_ros.ops.engine import dispatched, live_rows, use
from msgrid_ros.ops.gradients import Neighbours, ball_max, convolve

merge = dispatched(plain.merge)
lookup = dispatched(plain.lookup)
linear = dispatched(plain.linear)
attention = dispatched(plain.attention)
members = dispatched(plain.members)
footprint_overlap = dispatched(plain.footprint_overlap)
suppress = dispatched(plain.suppress)

__all__ = [
    "Neighbours",
    "attention",
    "ball_max",
    "convolve",
    "footprint_overlap",
    "linear",
    "live_rows",
    "lookup",
    "members",
    "merge",
    "suppress",
    "use",
]
