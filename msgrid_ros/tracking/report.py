"""Tracks as users get them."""

import numpy as np

from msgrid_ros.boxes import angles
from msgrid_ros.objects import Objects
from msgrid_ros.runtime import jit
from msgrid_ros.tracking.filter import (
    POSITION,
    POSITION_VAR,
    VELOCITY,
    along,
    outward,
)
from msgrid_ros.tracking.records import (
    MOVING_M_S,
    UNNAMED,
    is_credible,
    is_fast,
    speed,
    speed_spread,
)

STATIONARY_AFTER_S = 0.45
"""It takes this long to tell a slow walker from a post."""
SPILL_M = 0.1
"""How far a box may reach out of a track that has to cover it."""


def report(
    tracks: np.ndarray, rows: np.ndarray, boxes: np.ndarray, covers: np.ndarray, names: list[str]
) -> Objects:
    """The tracks in `rows`. Each is moved or grown to cover the box that `covers` names, if any."""
    places, velocities = np.empty((len(rows), 9)), np.empty((len(rows), 3))
    covariances, flags = np.empty((len(rows), 6, 6)), np.empty((2, len(rows)), bool)
    _describe(tracks, rows, boxes, covers, places, velocities, covariances, flags)
    places[:, 6:] = angles(tracks["axes"][rows])
    labels = np.array(names)[tracks["label"][rows]]
    scores, ids = tracks["score"][rows], tracks["id"][rows]
    return Objects(places, labels, scores, ids, velocities, covariances, *flags)


@jit.serial
def _describe(
    tracks: np.ndarray,
    rows: np.ndarray,
    boxes: np.ndarray,
    covers: np.ndarray,
    places: np.ndarray,
    velocities: np.ndarray,
    covariances: np.ndarray,
    flags: np.ndarray,
) -> None:
    centre = np.empty(3)
    for n in range(len(rows)):
        track = tracks[rows[n]]
        axes, state = track["axes"], track["state"]
        for axis in range(3):
            centre[axis], size = state[POSITION, axis], track["size"][axis]
            if covers[n] >= 0:
                centre[axis], size = _cover(track, boxes[covers[n]], axis)
            places[n, 3 + axis] = size
        places[n, 0], places[n, 1], places[n, 2] = outward(axes, centre)

        known, velocity = is_credible(track), outward(axes, state[VELOCITY])
        for axis in range(3):
            velocities[n, axis] = velocity[axis] if known else np.nan
        slow = max(speed(track), speed_spread(track)) < MOVING_M_S
        flags[0, n] = known and is_fast(track)
        flags[1, n] = known and slow and track["age_s"] > STATIONARY_AFTER_S
        for i in range(6):
            for j in range(6):
                moment, total = POSITION_VAR + i // 3 + j // 3, 0.0
                for axis in range(3):
                    total += axes[i % 3, axis] * state[moment, axis] * axes[j % 3, axis]
                covariances[n, i, j] = total


@jit.inner
def _cover(track: np.void, box: np.void, axis: int) -> tuple[float, float]:
    """The track's centre and size along one axis, changed as little as covers the box."""
    axes, own = track["axes"], box["axes"]
    middle = along(axes, axis, box["centre"][0], box["centre"][1], box["centre"][2])
    if track["label"] == UNNAMED:
        return middle, box["size"][axis]
    needed = -2 * SPILL_M
    for k in range(3):
        needed += box["size"][k] * abs(along(axes, axis, own[0, k], own[1, k], own[2, k]))
    size = max(track["size"][axis], needed)
    play = (size - needed) / 2
    return max(middle - play, min(middle + play, track["state"][POSITION, axis])), size
