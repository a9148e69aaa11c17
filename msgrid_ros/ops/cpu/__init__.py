"""Numba kernels for the operations of `plain.py`. No result depends on the number of threads."""
# ruff: noqa: F401  (`engine.py` finds these by name)

from msgrid_ros.ops.cpu.convolution import convolve, convolve_weight_gradient
from msgrid_ros.ops.cpu.dense import linear
from msgrid_ros.ops.cpu.neighbours import lookup, search
from msgrid_ros.ops.cpu.overlap import footprint_overlap, suppress
from msgrid_ros.ops.cpu.pooling import ball_max, describe_members, members
from msgrid_ros.ops.cpu.sampling import ball_query, farthest_points, voxel_query
from msgrid_ros.ops.cpu.softmax_attention import attention
from msgrid_ros.ops.cpu.voxels import bin_points, describe_voxels, merge
