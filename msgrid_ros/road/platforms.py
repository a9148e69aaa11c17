"""A dock or a platform that fills much of the view, and must not be taken for the ground.

A sensor stays at its height above the road. So where a cloud's own reading lies higher than the
ground of earlier clouds, that ground is looked for again.
"""

import numpy as np

from msgrid_ros.road.columns import CUT, refit, rests_on, stand_columns
from msgrid_ros.road.readings import Reading, nearness
from msgrid_ros.road.sight import Sight
from msgrid_ros.road.walk import KERB_M, LEDGE_M

RAISED_M = 0.03
"""A reading that lies higher by this much may have begun to lean on a platform."""
LEANING = np.cos(np.radians(1))
SHARE = 0.4
"""Of the area that rests on the reading. So much proves that another plane is in view."""


def road_beside(sight: Sight, own: Reading, agreed: np.ndarray) -> Reading:
    """The agreed ground as this cloud shows it, if `own` lies on a platform or across its edge."""
    if own.plane[3] > agreed[3] - RAISED_M:
        return own
    feet, weights = _bare_feet(sight, agreed)
    road = refit(feet, weights, agreed)[0]
    differs = road[:3] @ own.up < LEANING or road[3] > own.plane[3] + KERB_M
    nearer = abs(road[3] - agreed[3]) < agreed[3] - own.plane[3]
    area, own_area = (rests_on(feet, plane)[0] @ weights for plane in (road, own.plane))
    return own._replace(plane=road) if differs and nearer and area > SHARE * own_area else own


def stood_on_the_road(before: Sight, sight: Sight, own: Reading, agreed: np.ndarray) -> bool:
    """Whether a raised plane was already in the cloud `before`, which had the agreed ground.

    If the sensor had been lowered instead, the plane would be new.
    """
    if own.plane[3] > agreed[3] - LEDGE_M:
        return False
    both = (_bare_feet(each, own.plane) for each in (before, sight))
    then, now = (rests_on(feet, own.plane)[0] @ weights for feet, weights in both)
    return bool(then > SHARE * now)


def _bare_feet(sight: Sight, plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' feet, and the area that each counts for if nothing stands in its column."""
    feet, kinds = stand_columns(sight.xyz, plane[:3].copy())
    return feet, nearness(feet[3]) * (kinds <= CUT)
