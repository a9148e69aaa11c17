"""Which box continues which track."""

import math

import numpy as np

from msgrid_ros.runtime import jit
from msgrid_ros.tracking.filter import POSITION, POSITION_VAR, along, outward
from msgrid_ros.tracking.records import UNNAMED, extent

GATE = 4.0
"""A box continues no track that is more standard deviations away, unless it overlaps a track of its
own class: a parked car may have driven off while it was hidden."""
NESTED_M = 0.3
"""Or unless the one lies inside the other, to within this much: the end of a half-hidden car may be
taken for a rider."""
MATCH_NOISE_M = 0.15
MATCH_NOISE_SHARE = 0.1
"""The standard deviation of a poor box's centre is MATCH_NOISE_M and this share of its size."""
SIZE_NOISE_SHARE = 0.2
"""The same for its size."""
OTHER_LABEL_COST = 4.0
"""A box of another class counts as two standard deviations away."""
ABSENT_S, ABSENT_COST = 0.25, 8.0
"""Obstacles split and merge. So that an id does not go back and forth, a track that has been
absent this long pays this cost, and one with many sightings pays less."""
OVERSIZE_M = 1.0
"""An obstacle is a part of a named object only if it is at most this much larger."""
CANDIDATES = 4
"""How many tracks are considered for each box."""
_TURN = 1000.0
"""Added to a cost, it puts a pair behind all pairs of a better kind."""


def match(tracks: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each box, the row of its track, or -1. The likeliest pairs are taken first.

    Named tracks choose before obstacles' tracks do: sure boxes, then weak ones, then obstacles.
    """
    rows = np.full((len(boxes), CANDIDATES), -1)
    costs, chosen = np.full(rows.shape, np.inf), np.full(len(boxes), -1)
    if len(boxes):
        # In order along the axis on which they are most spread out, those near a track are a run.
        centres, radii = boxes["centre"], np.maximum(*boxes["size"].T[:2]) / 2
        axis = int(np.ptp(centres, axis=0).argmax())
        order = centres[:, axis].argsort()
        balls = np.vstack((centres.T, radii)).take(order, axis=1)
        _candidates(tracks, boxes, order, balls, axis, radii.max(), rows, costs)
        pairs = np.flatnonzero(rows >= 0)
        _choose(pairs[costs.ravel()[pairs].argsort()], rows, np.zeros(len(tracks), bool), chosen)
    return chosen


@jit.serial
def _candidates(
    tracks: np.ndarray,
    boxes: np.ndarray,
    order: np.ndarray,
    balls: np.ndarray,
    axis: int,
    widest: float,
    rows: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Keep each box's best tracks. `balls` holds the boxes' x, y, z and radius, in `order`."""
    for i in range(len(tracks)):
        track = tracks[i]
        place = outward(track["axes"], track["state"][POSITION])
        spread = max(track["state"][POSITION_VAR, 0], track["state"][POSITION_VAR, 1])
        radius = max(track["size"][0], track["size"][1]) / 2
        gate = GATE * math.sqrt(spread + MATCH_NOISE_M**2)
        first, end = 0, len(order)
        while first < end:
            middle = (first + end) // 2
            before = balls[axis, middle] < place[axis] - gate - radius - widest
            first, end = (middle + 1, end) if before else (first, middle)
        for n in range(first, len(order)):
            if balls[axis, n] > place[axis] + gate + radius + widest:
                break
            dx, dy, dz = balls[0, n] - place[0], balls[1, n] - place[1], balls[2, n] - place[2]
            if dx * dx + dy * dy + dz * dz > (gate + radius + balls[3, n]) ** 2:
                continue
            j, worst = order[n], 0
            cost = _cost(track, boxes[j], dx, dy, dz)
            for k in range(CANDIDATES):
                worst = k if costs[j, k] > costs[j, worst] else worst
            if cost < costs[j, worst]:
                rows[j, worst], costs[j, worst] = i, cost


@jit.inner
def _cost(track: np.void, box: np.void, dx: float, dy: float, dz: float) -> float:
    """About -2 log of the likelihood that a box, at this offset, shows the track's object."""
    named_track, named_box = track["label"] != UNNAMED, box["label"] != UNNAMED
    both_named, sure = named_track and named_box, box["margin"] >= 0
    overlaps, other = both_named, track["label"] != box["label"]
    distance, mismatch, volume = 0.0, 1.0, 1.0
    for axis in range(3):
        size = track["size"][axis]
        growth = extent(box["axes"], box["size"], track["axes"], axis) - size
        if named_track != named_box and (growth if named_track else -growth) > OVERSIZE_M:
            return np.inf
        miss, noise = abs(along(track["axes"], axis, dx, dy, dz)), MATCH_NOISE_M
        overlaps &= miss < (abs(growth) / 2 + NESTED_M if other else size)
        if both_named:
            noise += MATCH_NOISE_SHARE * size
        else:  # an obstacle may be any part of the thing
            miss = max(miss - abs(growth) / 2, 0.0)
        variance = track["state"][POSITION_VAR, axis] + noise**2
        distance += miss**2 / variance
        if distance > GATE**2 and not overlaps:
            return np.inf
        volume *= variance
        mismatch *= 1 + (growth / (MATCH_NOISE_M + SIZE_NOISE_SHARE * (size + growth / 2))) ** 2 / 2
    mismatch = 4 * math.log(mismatch)
    if both_named and other:
        distance += OTHER_LABEL_COST + mismatch
    if (distance > GATE**2 and not overlaps) or not (named_track or sure):
        return np.inf
    turn = (0 if sure else 1) if both_named else 2 if named_track else 4 if named_box else 3
    if not named_track:
        distance += ABSENT_COST * (track["unseen_s"] > ABSENT_S) - 2 * math.log(track["sightings"])
    return turn * _TURN + distance + mismatch + math.log(volume)


@jit.serial
def _choose(order: np.ndarray, rows: np.ndarray, taken: np.ndarray, chosen: np.ndarray) -> None:
    for pair in order:
        box = pair // CANDIDATES
        row = rows[box, pair % CANDIDATES]
        if chosen[box] < 0 and not taken[row]:
            chosen[box], taken[row] = row, True
