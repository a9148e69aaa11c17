"""What is kept of a box and of a track, as records that both NumPy and the kernels read."""

import numpy as np

from msgrid_ros.runtime import jit
from msgrid_ros.tracking import filter

MOVING_M_S = 0.4
"""Anything slower is taken to stand."""
PROOF_S = 0.35
"""An obstacle that was shown to have moved counts as moving for this long."""
UNNAMED = 0
"""The number of the label "unknown"."""

BOX = np.dtype(
    [
        ("centre", float, (3,)),
        ("axes", float, (3, 3)),
        ("size", float, (3,)),
        ("label", int),
        ("score", float),
        ("margin", float),  # the score's log-odds less min_score's: from 0 on, the box is sure
    ],
    align=True,
)
TRACK = np.dtype(
    [
        *filter.FIELDS,
        ("id", int),
        ("size", float, (3,)),
        ("size_weight", float),  # the summed weights of the boxes behind that size
        ("score", float),  # the recent mean of its boxes' scores
        ("label", int),
        ("margin", float),  # the same for their margins
        ("label_lead", float),  # by how much its label leads all others, in summed scores
        ("front_lead", float),  # the same for the end that is taken for its front
        ("sightings", int),  # how many boxes of its own kind, named or not, it has had
        ("timed", bool),  # whether its velocity has been measured
        ("age_s", float),  # since that was last in doubt
        ("direction", float, (3,)),  # from the sensor to its last box, in that cloud's frame
        ("unseen_s", float),  # since any box was matched to it
        ("unnamed_s", float),  # since a named box was
        ("unproven_s", float),  # since an obstacle was shown to have moved
    ],
    align=True,
)


@jit.inner
def speed(track: np.void) -> float:
    x, y, z = filter.outward(track["axes"], track["state"][filter.VELOCITY])
    return (x * x + y * y + z * z) ** 0.5


@jit.inner
def speed_spread(track: np.void) -> float:
    """The velocity's standard deviation along the worse of the two level axes."""
    variances = track["state"][filter.VELOCITY_VAR]
    return max(variances[0], variances[1]) ** 0.5


@jit.inner
def is_fast(track: np.void) -> bool:
    """Whether a track's box moves beyond doubt."""
    return speed(track) > max(MOVING_M_S, 2 * speed_spread(track))


@jit.inner
def is_credible(track: np.void) -> bool:
    """Whether a track's velocity is known. An obstacle's box can move while the thing stands."""
    proven = track["label"] != UNNAMED or track["unproven_s"] < PROOF_S
    return track["timed"] and (proven or speed(track) < MOVING_M_S)


@jit.inner
def extent(axes: np.ndarray, size: np.ndarray, onto: np.ndarray, axis: int) -> float:
    """A box's width along one column of `onto`, with its corners taken to be round."""
    total = 0.0
    for own in range(3):
        total += (
            size[own] * filter.along(onto, axis, axes[0, own], axes[1, own], axes[2, own])
        ) ** 2
    return total**0.5
