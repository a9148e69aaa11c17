"""Which way is up, and how far below the sensor the ground lies.

What is known comes before what is guessed: the settings, then the transform to base_link, then the
agreement of earlier clouds, and only then the cloud itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import numpy.typing as npt

from msgrid_ros import checks
from msgrid_ros.detections import Mounting
from msgrid_ros.errors import MsgridError
from msgrid_ros.road import choice
from msgrid_ros.road.agreement import Agreement
from msgrid_ros.road.centring import centred, to_cube
from msgrid_ros.road.choice import SAME_HEIGHT_M, Judge, far_more, same_ground
from msgrid_ros.road.columns import SLAB_M
from msgrid_ros.road.platforms import Platforms
from msgrid_ros.road.readings import PATCH_M2, STEEPEST, Reading, shows_some, sunken_share
from msgrid_ros.road.sight import Sight, look, look_from_origin
from msgrid_ros.road.view import Footing, View, view_on

MAX_SUNKEN = 0.25
"""A ground that is not seen is wrong if this share of the cloud's columns reaches under it."""
SLANTED = np.cos(np.radians(20))
_Z = np.array((0.0, 0.0, 1.0))


class Leveller:
    """Levels the clouds of one sensor. The arguments are those of `Detector`."""

    def __init__(
        self,
        up: Sequence[float] | np.ndarray | None = None,
        height: float | None = None,
        ego_box: Sequence[float] | np.ndarray | None = None,
        ego_box_frame: str = "",
    ) -> None:
        self._up, self._height = checks.up(up), checks.height(height)
        box = checks.ego_box(ego_box)
        self._ego_box = None if box is None else to_cube(box)
        self._ego_box_in_base = checks.ego_box_frame(ego_box_frame) == "base_link"
        self._agreement = Agreement()
        self._platforms = Platforms(self._agreement)
        self._last: Sight | None = None

    def __call__(
        self,
        points: npt.ArrayLike,
        to_base: npt.ArrayLike | None = None,
        sensors: npt.ArrayLike | None = None,
        count_objects: Callable[[View], float] | None = None,
    ) -> View:
        """Level one cloud, or raise `MsgridError` with the reason why that cannot be done.

        `count_objects` decides when two readings of the cloud remain.
        """
        cloud, known = checks.cloud(points), checks.sensors(sensors)
        matrix = checks.to_base(to_base)
        base, ego_box = None if matrix is None else np.linalg.inv(matrix), self._carrier(matrix)
        sight = self._last = look(cloud, ego_box, known, base, self._last)
        view = partial(view_on, cloud, ego_box, known, sight, base=base)

        def judge(plane: np.ndarray) -> float:
            return count_objects(view(None, Footing(plane, True, ""))) if count_objects else 0

        return view(self._up, self._footing(sight, base, judge if count_objects else None))

    def assume(self, points: npt.ArrayLike, mounting: Mounting) -> View:
        """The view of a cloud on a given mounting, whatever the cloud shows."""
        if self._up is not None:
            mounting = replace(mounting, up=tuple(self._up.tolist()))
        sensor = np.array(mounting.sensor)
        cloud = centred(checks.cloud(points), sensor, self._carrier(None))
        return View(cloud, replace(mounting, measured=False), None, sensor[None])

    def _footing(self, sight: Sight, base: np.ndarray | None, judge: Judge | None) -> Footing:
        """The ground to level a cloud on. `base` is the pose of base_link in the cloud's frame."""
        up, source = self._up, "the up setting"
        if up is None and base is not None:
            up, source = base[:3, 2].copy(), "the transform to base_link"
        agreed = self._agreement.plane(sight)
        if up is None:
            informed = judge and partial(self._with_height, sight, judge)
            own = choice.choose(sight, informed, agreed if self._agreement.settled else None)
            confirmed = own and agreed is not None and same_ground(own.plane, agreed)
            source = "earlier clouds" if confirmed else "this cloud alone"
        else:
            own = _along(sight, up, source, judge)
            agreed = agreed if agreed is not None and agreed[:3] @ up > STEEPEST else None

        found, own = None, self._platforms.road(sight, own, agreed)
        if agreed is not None and self._outvotes(sight, agreed, own, judge):
            recalled = self._agreement.seen and shows_some(sight, agreed)
            found = Footing(agreed, False, "earlier clouds", not self._agreement.seen, recalled)
            own = None if own and _says_nothing(sight, own, agreed) else own
        elif own:
            shown = "the ground" if own.seen else "the lowest points"
            basis = f"{shown} in view, with up from {source}"
            found = Footing(own.plane, own.seen, basis, not own.seen)
        if own and not (up is None and choice.is_bare_overhead(sight, own)):
            self._agreement.vote(sight, own)
        if self._height is not None:
            return _at_height(sight, found, up, self._height)
        return found or _on_base(sight, base)

    def _with_height(self, sight: Sight, judge: Judge, plane: np.ndarray) -> float:
        """That a plane lies at the height that was set counts as much as an object on it."""
        below = plane[3] - plane[:3] @ sight.viewpoint
        return judge(plane) + (self._height is not None and abs(below - self._height) < SLAB_M)

    def _outvotes(
        self, sight: Sight, agreed: np.ndarray, own: Reading | None, judge: Judge | None
    ) -> bool:
        """Whether the ground of earlier clouds is to be trusted over a cloud's own reading."""
        if own and (own.seen or not self._agreement.seen):
            turned = own.up @ agreed[:3] < STEEPEST
            # A small plane above the agreed one may be the top of a hedge, or of the traffic.
            raised = own.plane[3] < agreed[3] - SAME_HEIGHT_M and own.evidence < 3 * PATCH_M2
            if not (self._agreement.settled and (turned or raised or _is_scrap(own, agreed))):
                return False
        if sunken_share(sight, agreed) > MAX_SUNKEN:
            return False
        return not (own and own.seen and judge and far_more(judge(own.plane), judge(agreed)))

    def _carrier(self, to_base: np.ndarray | None) -> np.ndarray | None:
        """`ego_box` in the cloud's frame, as `centred` takes it."""
        if self._ego_box is None or not self._ego_box_in_base:
            return self._ego_box
        if to_base is None:
            raise MsgridError(
                "ego_box is given in base_link, but no transform from the cloud's frame to "
                "base_link is known"
            )
        return self._ego_box @ to_base


def upright_view(points: np.ndarray) -> View:
    """The view of a cloud whose origin is the sensor and whose z is about up. It never refuses."""
    points, assumed = centred(points, np.zeros(3)), Mounting()
    sight = look_from_origin(points)
    own = choice.along(sight, _Z)
    plane, seen = (own.plane, own.seen) if own else (np.append(_Z, assumed.height), False)
    return view_on(points, None, np.zeros((1, 3)), sight, None, Footing(plane, seen, assumed.basis))


def _is_scrap(own: Reading, agreed: np.ndarray) -> bool:
    """Whether a reading is a small plane at a slant, which may be no more than two beams' lines."""
    return bool(own.up @ agreed[:3] < SLANTED and own.evidence < PATCH_M2 / 2)


def _says_nothing(sight: Sight, own: Reading, agreed: np.ndarray) -> bool:
    """Whether an outvoted reading gets no vote, however long the vehicle waits before it."""
    if own.up @ agreed[:3] < STEEPEST:
        return choice.is_faced(sight, own)
    return _is_scrap(own, agreed)


def _along(sight: Sight, up: np.ndarray, source: str, judge: Judge | None) -> Reading | None:
    """The reading along a known up. If the objects stand on the opposite side, it is refused."""
    own = choice.along(sight, up)
    if judge and not (own and own.seen):
        other = choice.along(sight, -up)
        if other and other.seen and far_more(judge(other.plane), judge(own.plane) if own else 0):
            raise MsgridError(f"by {source}, the ground and the objects on it are upside down")
    return own


def _at_height(
    sight: Sight, found: Footing | None, up: np.ndarray | None, height: float
) -> Footing:
    """The ground `height` metres under the origin. What was `found` still gives its tilt."""
    if found:
        plane = np.append(found.plane[:3], height + found.plane[:3] @ sight.viewpoint)
        if same_ground(plane, found.plane):
            basis = f"the height setting and {found.basis}"
            return found._replace(plane=plane, basis=basis, guessed=False)
    if up is None:
        up = found.plane[:3] if found and found.seen else _Z
    plane = np.append(up, height + up @ sight.viewpoint)
    if sunken_share(sight, plane) > MAX_SUNKEN:
        raise MsgridError(
            f"height is {height:g} m, but much of the cloud lies under a ground at that height. "
            "Check height and up, which are in the cloud's frame"
        )
    return Footing(plane, False, "the height setting")


def _on_base(sight: Sight, base: np.ndarray | None) -> Footing:
    """The last resort: the ground through base_link, if that is under the sensor and the cloud."""
    if base is not None:
        plane = np.append(base[:3, 2], base[:3, 2] @ (sight.viewpoint - base[:3, 3]))
        if plane[3] > SAME_HEIGHT_M and sunken_share(sight, plane) < MAX_SUNKEN:
            return Footing(plane, False, "base_link, which is taken to be on the ground")
    raise MsgridError(
        "the ground is neither seen nor known: the cloud shows no plane that could be the ground, "
        "or several. Set height, and also up if z is not up"
    )
