"""The model's operations. `plain.py` defines them; `engine.py` picks the kernels that run them."""
# ruff: noqa: F401  (this is the package's interface)

from msgrid_ros.ops import plain, sampling
from msgrid_ros.ops.engine import dispatched, live_rows, use
from msgrid_ros.ops.gradients import Neighbours, ball_max, convolve
from msgrid_ros.ops.streams import together

bin_points = dispatched(plain.bin_points)
merge = dispatched(plain.merge)
describe_voxels = dispatched(plain.describe_voxels)
lookup = dispatched(plain.lookup)
search = dispatched(plain.search)
linear = dispatched(plain.linear)
attention = dispatched(plain.attention)
members = dispatched(plain.members)
describe_members = dispatched(plain.describe_members)
footprint_overlap = dispatched(plain.footprint_overlap)
suppress = dispatched(plain.suppress)
farthest_points = dispatched(sampling.farthest_points)
ball_query = dispatched(sampling.ball_query)
voxel_query = dispatched(sampling.voxel_query)
