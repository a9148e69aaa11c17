"""The outline of a vehicle's body, seen from above, without what merely stands close to it."""

import numpy as np

from msgrid_ros.obstacles.memory import BEARINGS, RING_M, RINGS, Around

SKIN_M = 0.12
"""Noise and trim, around the outline."""
BONNET_M, RISE_M = 0.3, 0.15
"""A body that has come down by the first from its roof does not go up again by the second."""
MIRRORED_M, MIRRORED_SHARE = 0.1, 0.7
"""The sensor is on the centre line if the body's two sides agree this well at so many bearings."""
_STEPS = np.arange(BEARINGS)
_COSINES = np.cos((_STEPS[:, None] - _STEPS) * 2 * np.pi / BEARINGS)
_MIRRORS = (_STEPS[:, None] - _STEPS) % BEARINGS
"""Row k takes each bearing to its mirror image in the line at bearing k / 2."""


def reaches(body: Around) -> np.ndarray:
    """(BEARINGS,): how far the points reach in each direction, from the sensor."""
    return _reaches(_farthest(body))


def outline(body: Around) -> np.ndarray:
    """(BEARINGS,): the range at which a convex body that is all round the sensor ends.

    What is on only one side of a body that is otherwise symmetric is no part of it.
    """
    farthest = _farthest(body.only(~_rises_again(body)))
    sides, images = _reaches(farthest), farthest[_MIRRORS]
    agreed = ((np.abs(images - farthest) < MIRRORED_M) & (farthest > 0)) @ farthest
    if agreed.max() > MIRRORED_SHARE * farthest.sum():
        sides = np.minimum(sides, _reaches(images[agreed.argmax()]))
    limits = ((sides + SKIN_M).clip(0) / _COSINES.clip(1e-6)).min(axis=1)
    return np.maximum(limits, np.maximum(np.roll(limits, 1), np.roll(limits, -1)))


def _farthest(body: Around) -> np.ndarray:
    farthest = np.zeros(BEARINGS, np.float32)
    np.maximum.at(farthest, body.bearings, body.ranges)
    return farthest


def _reaches(farthest: np.ndarray) -> np.ndarray:
    return (_COSINES * farthest).max(axis=1, where=farthest > 0, initial=-np.inf)


def _rises_again(body: Around) -> np.ndarray:
    places = body.bearings * RINGS + (body.ranges / RING_M).astype(np.intp)
    deepest = np.zeros(BEARINGS * RINGS, np.float32)
    np.maximum.at(deepest, places, body.drops)
    so_far = np.maximum.accumulate(deepest.reshape(BEARINGS, RINGS), axis=1).take(places)
    return (so_far > np.median(body.drops) + BONNET_M) & (body.drops < so_far - RISE_M)
