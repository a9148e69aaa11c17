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


def without_platform(
    sight: Sight, own: Reading, agreed: np.ndarray, usual_height: float, before: Sight | None
) -> Reading | None:
    """A cloud's reading, the road beside it if it is a platform, or None if only that is in view.

    `before` is the last cloud's sight, if that was levelled on the `agreed` ground.
    """
    own = _road_beside(sight, own, agreed)
    raised = own.plane[3] < min(agreed[3], usual_height) - LEDGE_M
    return None if raised and before and _stood_on_the_road(before, sight, own.plane) else own


def _road_beside(sight: Sight, own: Reading, agreed: np.ndarray) -> Reading:
    """The agreed ground as this cloud shows it, if `own` lies on a platform or across its edge."""
    if own.plane[3] > agreed[3] - RAISED_M:
        return own
    feet, weights = _bare_feet(sight, agreed)
    road = refit(feet, weights, agreed)[0]
    differs = road[:3] @ own.up < LEANING or road[3] > own.plane[3] + KERB_M
    nearer = abs(road[3] - agreed[3]) < agreed[3] - own.plane[3]
    area, own_area = (rests_on(feet, plane)[0] @ weights for plane in (road, own.plane))
    return own._replace(plane=road) if differs and nearer and area > SHARE * own_area else own


def _stood_on_the_road(before: Sight, sight: Sight, plane: np.ndarray) -> bool:
    """Whether a raised plane lies to one side, and was already in the cloud before.

    It would be new if the sensor had been lowered, and all round if the vehicle stood on it.
    """
    (old, old_weights), (feet, weights) = _bare_feet(before, plane), _bare_feet(sight, plane)
    then, now = rests_on(old, plane)[0] @ old_weights, rests_on(feet, plane)[0] * weights
    aside = np.linalg.norm((feet[:3] + plane[3] * plane[:3, None]) / feet[3] @ now)
    return bool(min(then, aside) > SHARE * now.sum())


def _bare_feet(sight: Sight, plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' feet, and the area that each counts for if nothing stands in its column."""
    feet, kinds = stand_columns(sight.xyz, plane[:3].copy())
    return feet, nearness(feet[3]) * (kinds <= CUT)
