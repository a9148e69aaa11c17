"""A dock or a platform that fills much of the view, and must not be taken for the ground.

A sensor stays at its height above the road. So where a cloud's own reading lies higher than the
ground of earlier clouds, that ground is looked for again.
"""

import numpy as np

from msgrid_ros.road.agreement import Agreement
from msgrid_ros.road.columns import CUT, refit, rests_on, stand_columns
from msgrid_ros.road.readings import Reading, nearness
from msgrid_ros.road.sight import Sight
from msgrid_ros.road.walk import KERB_M, LEDGE_M

RAISED_M = 0.03
"""A reading that lies higher by this much may have begun to lean on a platform."""
LEANING = np.cos(np.radians(1))
PATIENCE = 10
"""A platform that is all there is in view stays one for so many times as long as the road was seen.
The first clouds may have shown only a yard below the vehicle's own level."""
SHARE = 0.4
"""Of the area that rests on the reading. So much proves that another plane is in view."""


class Platforms:
    """Tells them from the ground in the clouds of one sensor."""

    def __init__(self, agreement: Agreement) -> None:
        self._agreement = agreement
        self._before: Sight | None = None
        """The last cloud's sight, unless that showed a new ground."""

    def road(self, sight: Sight, own: Reading | None, agreed: np.ndarray | None) -> Reading | None:
        """A cloud's reading; the road beside it if it is a platform; or None if no road shows."""
        agreement, before, self._before = self._agreement, self._before, None
        if agreed is None or not (agreement.settled and agreement.seen):
            return own
        if not (own and own.seen):
            self._before = before and sight
            return own
        own = _road_beside(sight, own, agreed)
        if own.plane[3] > min(agreed[3], agreement.usual_height) - LEDGE_M:
            self._before = sight
        elif before and _stood_on(agreed, before, sight, own.plane):
            self._before = sight
            agreement.count_height(own, 1 / PATIENCE)
            return None
        return own


def _road_beside(sight: Sight, own: Reading, agreed: np.ndarray) -> Reading:
    """The agreed ground as this cloud shows it, if `own` lies on a platform or across its edge."""
    if own.plane[3] > agreed[3] - RAISED_M:
        return own
    feet, weights = _bare_feet(sight, agreed)
    road = refit(feet, weights, agreed)[0]
    differs = road[:3] @ own.up < LEANING or road[3] > own.plane[3] + KERB_M
    nearer = abs(road[3] - agreed[3]) < min(agreed[3] - own.plane[3], 2 * RAISED_M)
    area, own_area = (rests_on(feet, plane)[0] @ weights for plane in (road, own.plane))
    return own._replace(plane=road) if differs and nearer and area > SHARE * own_area else own


def _stood_on(agreed: np.ndarray, before: Sight, sight: Sight, plane: np.ndarray) -> bool:
    """Whether what is seen of a plane lies above the agreed ground, to one side, and is not new.

    It would be new if the sensor had been lowered, and all round if the vehicle stood on it.
    """
    (old, old_weights), (feet, weights) = _bare_feet(before, plane), _bare_feet(sight, plane)
    then, now = rests_on(old, plane)[0] @ old_weights, rests_on(feet, plane)[0] * weights
    aside = np.linalg.norm((feet[:3] + plane[3] * plane[:3, None]) / feet[3] @ now)
    above = (agreed[:3] @ feet[:3] + agreed[3] > LEDGE_M) @ now
    return bool(min(then, aside, above) > SHARE * now.sum())


def _bare_feet(sight: Sight, plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' feet, and the area that each counts for if nothing stands in its column."""
    feet, kinds = stand_columns(sight.xyz, plane[:3].copy())
    return feet, nearness(feet[3]) * (kinds <= CUT)
