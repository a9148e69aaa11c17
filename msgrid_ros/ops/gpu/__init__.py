"""Triton kernels for the operations that `plain.py` defines.

None copies from the host, and under static shapes none waits for the device, so all can be captured
in a CUDA graph. None uses atomics, so results repeat exactly. Sizes are run-time arguments: a
kernel is compiled once per tile shape and number type, never for a new row count.
"""
# ruff: noqa: F401  (`engine.py` finds these by name)

from msgrid_ros.ops.gpu.ball_max import ball_max
from msgrid_ros.ops.gpu.convolve import convolve, convolve_weight_gradient
from msgrid_ros.ops.gpu.farthest import farthest_points
from msgrid_ros.ops.gpu.linear import linear
from msgrid_ros.ops.gpu.lookup import lookup
from msgrid_ros.ops.gpu.members import describe_members, members
from msgrid_ros.ops.gpu.merge import merge
from msgrid_ros.ops.gpu.overlap import footprint_overlap
from msgrid_ros.ops.gpu.suppress import suppress
from msgrid_ros.ops.gpu.voxels import bin_points, describe_voxels
