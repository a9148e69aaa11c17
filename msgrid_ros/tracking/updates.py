"""How a track starts, goes on in time, and changes with each box that is matched to it."""

import math

import numpy as np

from msgrid_ros.runtime import jit
from msgrid_ros.tracking import filter
from msgrid_ros.tracking.filter import POSITION, POSITION_VAR, STILL, VELOCITY, along
from msgrid_ros.tracking.records import UNNAMED, extent, is_credible

NOISE_M, NOISE_SHARE = 0.06, 0.025
"""A weak box's centre has a standard deviation of NOISE_M and this share of its size."""
MAX_ROUGHNESS, ROUGHNESS_GAIN, MEDIAN_MISS = 6.0, 0.01, 0.6745
"""For a rougher detector that noise is scaled up, step by step, until half of its boxes miss their
tracks by under MEDIAN_MISS standard deviations, as normal errors do."""
ANCHOR = 0.7
"""The share of an error in a box's size that lies at the end away from the sensor."""
OBSTACLE_NOISE_M, HOLD_NOISE_M = 0.05, 0.15
"""The noise of an obstacle's edge, and of where it puts a named object that has lost its box."""
GUESS_NOISE_M = 1.0
"""How wrong a guess at own motion may be."""
CREEP_M_S, CREEP_SHARE = 0.04, 0.008
"""Own motion is taken to be wrong by CREEP_M_S and this share of the vehicle's speed."""
VEHICLE_LENGTH_M = 1.3
"""A named object that is longer travels mostly along its length."""
VEHICLE_FREEDOM, WALKER_FREEDOM, OBSTACLE_FREEDOM = (
    (1.0, 0.3, 0.01),
    (0.3, 0.3, 0.01),
    (0.5, 0.5, 0.01),
)
"""How freely each kind accelerates along its length, across it, and upward."""
FIRST_SPEED_M_S = 18.0
"""The standard deviation of a velocity that has not been measured, at a freedom of 1."""
SIZE_GAIN, HEADING_GAIN, SCORE_GAIN = 0.1, 0.5, 0.3
"""The least weight of a new box in a running mean."""
MAX_LEAD = 5.0
"""A label, or a front, gives way after this many sure boxes against it."""
MAX_REVERSE_M_S = 3.0
"""A box that travels backwards faster has its ends mixed up."""
PART_SHARE = 0.6
"""A box under this share of a track's length shows only a part of its object."""


@jit.serial
def advance(
    tracks: np.ndarray, motion: np.ndarray, seconds: float, known: bool, speed_m_s: float
) -> None:
    """Predict the tracks, and carry them into the next cloud's frame."""
    for track in tracks:
        axes = track["axes"]
        for axis in range(3):
            axes[0, axis], axes[1, axis], axes[2, axis] = filter.outward(motion, axes[:, axis])
            filter.shift(track, axis, along(axes, axis, motion[0, 3], motion[1, 3], motion[2, 3]))
        if not known:
            for axis in range(2):
                track["state"][POSITION_VAR, axis] += GUESS_NOISE_M**2
            _doubt(track)
        filter.predict(track, seconds, CREEP_M_S + CREEP_SHARE * speed_m_s)
        track["age_s"] += seconds
        track["unseen_s"] += seconds
        track["unnamed_s"] += seconds
        track["unproven_s"] += seconds


@jit.inner
def _doubt(track: np.void) -> None:
    filter.forget_velocity(track, FIRST_SPEED_M_S, 2 * CREEP_M_S)
    track["timed"], track["age_s"], track["unproven_s"] = False, 0.0, np.inf


@jit.serial
def update(
    tracks: np.ndarray,
    boxes: np.ndarray,
    rows: np.ndarray,
    sensor: np.ndarray,
    known: bool,
    roughness: float,
) -> float:
    """Take in each box that has a row. A track without sightings is a new one.

    `roughness` scales the noise of named boxes. The result is a better value for it.
    """
    votes = 0
    centre, variance, axes = np.empty(3), np.empty(3), np.empty((3, 3))
    for j in range(len(boxes)):
        if rows[j] < 0:
            continue
        track, box = tracks[rows[j]], boxes[j]
        new, named = track["sightings"] == 0, box["label"] != UNNAMED
        if track["label"] == UNNAMED:
            new |= named and not is_credible(track)
            _adopt(track, box, centre, variance)
        elif named and _shows_a_part(track, box):
            _vote_on_label(track, box)
            _hold(track, box, centre, variance)
        elif named:
            _vote(track, box, axes)
            _refine(track, box, sensor, centre, variance)
            for axis in range(3):
                variance[axis] *= roughness**2
            votes += _surprises(track, centre, variance) if track["timed"] else 0
        else:
            _hold(track, box, centre, variance)
        if new:
            for axis in range(3):
                filter.shift(track, axis, centre[axis] - track["state"][POSITION, axis])
                track["state"][POSITION_VAR, axis] = variance[axis]
                track["modes"][-1, VELOCITY, axis] = 0.0
        else:
            filter.correct(track, centre, variance)
        track["timed"], track["unseen_s"] = True, 0.0
        for axis in range(3):
            track["direction"][axis] = box["centre"][axis] - sensor[axis]
        if new or not known:
            _doubt(track)
        if named:
            track["unnamed_s"] = 0.0
    roughness *= math.exp(max(-0.1, min(0.1, ROUGHNESS_GAIN * votes)))
    return max(1.0, min(MAX_ROUGHNESS, roughness))


@jit.inner
def _adopt(track: np.void, box: np.void, centre: np.ndarray, variance: np.ndarray) -> None:
    """A new track, or an obstacle's, takes the box's shape and label as they are.

    This and the next two functions leave the measurement for the filter in `centre` and `variance`.
    """
    for axis in range(3):
        before = extent(track["axes"], track["size"], box["axes"], axis)
        centre[axis] = abs(box["size"][axis] - before) / 2  # kept here while the track turns
    filter.turn(track, box["axes"])
    named = box["label"] != UNNAMED
    freedom = WALKER_FREEDOM if box["size"][0] < VEHICLE_LENGTH_M else VEHICLE_FREEDOM
    for axis in range(3):
        # The centre moves by up to `slack` when a box only grows or shrinks at one end.
        slack, centre[axis] = centre[axis], _centre(track, box, axis)
        miss = centre[axis] - track["state"][POSITION, axis]
        filter.shift(track, axis, max(-slack, min(slack, miss)))
        rough = OBSTACLE_NOISE_M + (slack / 2 if track["sightings"] else 0.0)
        variance[axis] = (_noise(box, axis) if named else rough) ** 2
        track["size"][axis] = box["size"][axis]
        track["freedom"][axis] = freedom[axis] if named else OBSTACLE_FREEDOM[axis]
    track["label"], track["sightings"] = box["label"], 1 if named else track["sightings"] + 1
    track["score"] = track["label_lead"] = track["front_lead"] = box["score"]
    track["size_weight"] = _sharpness(box) ** 2
    track["margin"] = box["margin"]


@jit.inner
def _refine(
    track: np.void, box: np.void, sensor: np.ndarray, centre: np.ndarray, variance: np.ndarray
) -> None:
    """A named track's size is a running mean. A box's sides that face the sensor are its best."""
    weight = _sharpness(box) ** 2
    track["size_weight"] = weight + (1 - SIZE_GAIN) * track["size_weight"]
    for axis in range(3):
        centre[axis], variance[axis] = _centre(track, box, axis), _noise(box, axis) ** 2
        excess = box["size"][axis] - track["size"][axis]
        growth = excess * weight / track["size_weight"]
        track["size"][axis] += growth
        beyond = centre[axis] - along(track["axes"], axis, sensor[0], sensor[1], sensor[2])
        away = ANCHOR * max(-1.0, min(1.0, beyond / track["size"][axis])) * (axis < 2)
        filter.shift(track, axis, away * growth / 2)
        centre[axis] -= away * (excess - growth) / 2


@jit.inner
def _hold(track: np.void, box: np.void, centre: np.ndarray, variance: np.ndarray) -> None:
    """An obstacle stands in for a named track's box. It may be any part of the object."""
    for axis in range(3):
        slack = abs(extent(box["axes"], box["size"], track["axes"], axis) - track["size"][axis]) / 2
        centre[axis] = _centre(track, box, axis)
        miss = centre[axis] - track["state"][POSITION, axis]
        centre[axis] -= max(-slack, min(slack, miss))
        # A part that lies inside the predicted box says little; one that sticks out says more.
        variance[axis] = (HOLD_NOISE_M + slack * (abs(miss) < slack)) ** 2


@jit.inner
def _surprises(track: np.void, centre: np.ndarray, variance: np.ndarray) -> int:
    """Along and across the track: 1 for a miss that is larger than the median, -1 for a smaller."""
    votes = 0
    for axis in range(2):
        expected = math.sqrt(track["state"][POSITION_VAR, axis] + variance[axis])
        miss = abs(centre[axis] - track["state"][POSITION, axis])
        votes += 1 if miss > MEDIAN_MISS * expected else -1
    return votes


@jit.inner
def _centre(track: np.void, box: np.void, axis: int) -> float:
    return along(track["axes"], axis, box["centre"][0], box["centre"][1], box["centre"][2])


@jit.inner
def _sharpness(box: np.void) -> float:
    """1 for a score of 0, and one more each time that the doubt left by the score falls by e."""
    return 1 - math.log(max(1 - box["score"], 1e-6))


@jit.inner
def _noise(box: np.void, axis: int) -> float:
    return (NOISE_M + NOISE_SHARE * box["size"][axis]) / math.sqrt(_sharpness(box))


@jit.inner
def _shows_a_part(track: np.void, box: np.void) -> bool:
    """Whether a box is of another class and far shorter, and cannot yet outvote the track's."""
    outvoted = box["label"] != track["label"] and track["label_lead"] > box["score"]
    return outvoted and box["size"][0] < PART_SHARE * track["size"][0]


@jit.inner
def _vote_on_label(track: np.void, box: np.void) -> None:
    lead = track["label_lead"] + box["score"] * (1 if box["label"] == track["label"] else -1)
    track["label"] = box["label"] if lead < 0 else track["label"]
    track["label_lead"] = min(abs(lead), MAX_LEAD)


@jit.inner
def _vote(track: np.void, box: np.void, axes: np.ndarray) -> None:
    """Bring a named track's label, score and heading a step nearer to the box's."""
    track["sightings"] += 1
    early, score = 1 / track["sightings"], box["score"]
    track["score"] += max(early, SCORE_GAIN) * (score - track["score"])
    track["margin"] += max(early, SCORE_GAIN) * (box["margin"] - track["margin"])
    _vote_on_label(track, box)

    old, seen = track["axes"], box["axes"]
    agrees = math.copysign(1.0, along(old, 0, seen[0, 0], seen[1, 0], seen[2, 0]))
    speed = track["state"][VELOCITY, 0]
    vote = math.copysign(1.0, speed) if abs(speed) > MAX_REVERSE_M_S else agrees * score
    lead = track["front_lead"] + vote
    track["front_lead"] = min(abs(lead), MAX_LEAD)
    gain = max(early, HEADING_GAIN * (1 - track["weights"][STILL] / 2))  # what stands does not turn
    for row in range(3):
        ahead = old[row, 0] + gain * (agrees * seen[row, 0] - old[row, 0])
        axes[row, 0] = math.copysign(1.0, lead) * ahead
        axes[row, 2] = old[row, 2] + gain * (seen[row, 2] - old[row, 2])
    _square_up(axes)
    filter.turn(track, axes)


@jit.inner
def _square_up(axes: np.ndarray) -> None:
    """Make a rotation matrix from its rough first and last columns."""
    for axis in (1, 2, 0):
        a, b, length = (axis + 1) % 3, (axis + 2) % 3, 1e-30
        for row in range(3):
            p, q = (row + 1) % 3, (row + 2) % 3
            axes[row, axis] = axes[p, a] * axes[q, b] - axes[q, a] * axes[p, b]
            length += axes[row, axis] ** 2
        for row in range(3):
            axes[row, axis] /= math.sqrt(length)
