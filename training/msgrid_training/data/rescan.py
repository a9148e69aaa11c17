"""Scanning a scene and its props together, so that each hides what is behind it."""

from typing import NamedTuple

import numpy as np

from msgrid_ros.boxes import contains, rotations
from msgrid_ros.synthetic.raycast import Packed, cast
from msgrid_training.data.backdrops import Backdrop
from msgrid_training.data.props import PATCH_M
from msgrid_training.data.sensors import Pattern
from msgrid_training.data.stage import Placement

_PATCH_RAD = np.radians((0.1, 0.23)).astype(np.float32)
"""Half the width and height of the surface that one point of a recorded scan stands for."""
_MAX_RANGE_M, _GROUND_RANGE_M = 125.0, 60.0
_GROUND_COLUMNS = 5
"""Added ground serves only to find the road, so one column in so many is enough."""
_DARKEST = 0.35
"""The greatest share of a real prop's returns that is lost, as on black paint."""
_LEAST_POINTS_PER_M = 1.4
_LEAST_POINTS = 4
"""A prop with fewer points than either, for its length, is left out."""
_MOST_COVERED, _CLEAR_COVERED = 0.8, 0.4
"""A prop is left out if more than the first share is covered, and hidden from the second."""
_TOP_RAD, _LOW_BEAMS_RAD = np.radians((1.2, 5.0))
_WALL_M = (2.0, 5.0)
"""What reaches the highest beams above the first height is continued, at most to the second."""


class Rescan(NamedTuple):
    points: np.ndarray
    """(N, 3) float32."""
    seen: np.ndarray
    """(m,) booleans: the props that have points."""
    hidden: np.ndarray
    """(m,) booleans."""


def rescan(
    recorded: np.ndarray,
    placed: Placement,
    backdrop: Backdrop,
    pattern: Pattern,
    resample: bool,
    rng: np.random.Generator,
) -> Rescan:
    """Unless it is to `resample` them, the (N, 3) `recorded` points are kept where in sight."""
    poses = np.tile(np.eye(4), (len(placed.boxes), 1, 1))
    stretches = placed.boxes[:, 3:6] / np.reshape([prop.size for prop in placed.props], (-1, 3))
    poses[:, :3, :3], poses[:, :3, 3] = (
        rotations(placed.boxes) * stretches[:, None],
        placed.boxes[:, :3],
    )
    rays = pattern.rays()
    depths, owners, materials, solids = _cast_built(placed, poses, rays, rng)

    parts, numbers = [recorded], [-1]
    for number, (prop, pose) in enumerate(zip(placed.props, poses.astype(np.float32), strict=True)):
        if isinstance(prop.surface, np.ndarray):
            parts.append(prop.surface @ pose[:3, :3].T + pose[:3, 3])
            numbers.append(number)
    patches, patch_owners = np.concatenate(parts), np.repeat(numbers, list(map(len, parts)))
    ranges = np.sqrt(np.einsum("ij,ij->i", recorded, recorded))
    radii = np.full((len(patches), 2), PATCH_M, np.float32)
    radii[: len(recorded)] = np.maximum(ranges[:, None] * _PATCH_RAD, PATCH_M / 2)
    hits, nearest = pattern.look(patches, radii, depths)
    on_patch = hits >= 0
    hit_patches = hits[on_patch]
    owners[on_patch] = patch_owners[hit_patches]

    taken = np.zeros(len(patches), bool)
    taken[hit_patches] = True
    if not resample:
        ray = nearest[: len(recorded)]
        taken[: len(recorded)] = (owners.ravel()[ray] < 0) | (ranges < depths.ravel()[ray])
    (rows,) = np.where(taken)
    losses = np.append(_DARKEST * rng.random(len(poses)) ** 2, 0)
    rows = rows[rng.random(len(rows)) >= losses[patch_owners[rows]]]

    (built,) = np.where((~on_patch & (depths < _MAX_RANGE_M)).ravel())
    built = built[rng.random(len(built)) < materials[solids.ravel()[built], 2]]
    inside = materials[solids.ravel()[built], 3] * rng.random(len(built))
    reach = (depths.ravel()[built] + inside + rng.normal(0, 0.015, len(built))).astype(np.float32)
    points = np.concatenate(
        [patches.take(rows, axis=0), rays.reshape(-1, 3).take(built, axis=0) * reach[:, None]]
    )
    point_owners = np.concatenate([patch_owners[rows], owners.ravel()[built]])

    counts = np.bincount(point_owners + 1, minlength=len(poses) + 1)[1:]
    covered = _covered(placed.boxes, pattern, depths, owners)
    least = np.maximum(_LEAST_POINTS, _LEAST_POINTS_PER_M * placed.boxes[:, 3])
    seen = (placed.labels < 0) | (counts >= least) & (covered < _MOST_COVERED)
    points = points.compress(np.append(seen, True)[point_owners], axis=0)
    ground = _ground(rays[::_GROUND_COLUMNS], depths[::_GROUND_COLUMNS], backdrop)
    return Rescan(np.concatenate([points, ground]), seen, covered > _CLEAR_COVERED)


def raise_walls(
    points: np.ndarray, boxes: np.ndarray, backdrop: Backdrop, rng: np.random.Generator
) -> np.ndarray:
    """Points that carry walls and foliage on above the highest beam, if that is a low one."""
    highest = backdrop.elevations.max(initial=-np.pi)
    level = np.hypot(points[:, 0], points[:, 1])
    rows = (points[:, 2] > level * np.tan(highest - _TOP_RAD)) & (highest < _LOW_BEAMS_RAD)
    tops = points[rows]
    heights = tops[:, 2] - backdrop.road_z(tops[:, :2])
    tall = (heights > _WALL_M[0]) & (heights < _WALL_M[1])
    tall[tall] = ~contains(boxes, tops[tall], 0.5).any(axis=0)
    tops, heights, bands = tops[tall], heights[tall], level[rows][tall] * _TOP_RAD
    counts = (
        (rng.uniform(3.2, 2 * _WALL_M[1]) - heights).clip(0, _WALL_M[1] - heights)
        / bands.clip(min=0.1)
    ).astype(int)
    sources = np.repeat(np.arange(len(tops)), counts)
    storeys = np.arange(len(sources)) - (counts.cumsum() - counts)[sources] + 1
    added = tops[sources] + 0.03 * rng.standard_normal((len(sources), 3), np.float32)
    added[:, 2] += storeys * bands.clip(min=0.1)[sources]
    return added


def _cast_built(
    placed: Placement, poses: np.ndarray, rays: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The (C, B) depths and props at which rays stop; the solids' materials; the (C, B) solids."""
    inverses = np.linalg.inv(poses)
    built = {
        number: prop.surface.moved(poses[number], inverses[number])
        for number, prop in enumerate(placed.props)
        if isinstance(prop.surface, Packed)
    }
    if not built:
        nothing = np.full(rays.shape[:2], -1)
        return np.full(rays.shape[:2], np.inf), nothing, np.zeros((0, 4)), nothing.copy()
    together = Packed(*map(np.concatenate, zip(*built.values(), strict=True)))
    depths, solids = cast(together, rays, rng.random(rays.shape[:2], np.float32))
    owners = np.repeat(list(built), [len(each.counts) for each in built.values()])
    return depths, np.where(np.isfinite(depths), owners[solids], -1), together.materials, solids


def _covered(
    boxes: np.ndarray, pattern: Pattern, depths: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """For each box, the share of the rays towards it that something else stops first."""
    ranges, bearings = np.hypot(boxes[:, 0], boxes[:, 1]), np.arctan2(boxes[:, 1], boxes[:, 0])
    cos, sin = np.abs((np.cos(boxes[:, 8] - bearings), np.sin(boxes[:, 8] - bearings)))
    half = np.arctan2((boxes[:, 3] * sin + boxes[:, 4] * cos) / 2, ranges)
    bearings = (bearings - pattern.bearings[0]) % (2 * np.pi) + pattern.bearings[0]
    columns = np.searchsorted(pattern.bearings, (bearings - half, bearings + half))
    ends = np.arctan2(boxes[:, 2] + np.outer((-0.4, 0.5), boxes[:, 5]), ranges)
    beams, shares = np.searchsorted(pattern.elevations, ends), np.zeros(len(boxes))
    for n, (left, right, low, high) in enumerate(np.vstack((columns, beams)).T):
        window = np.s_[left:right, low:high]
        stopped = (depths[window] < ranges[n]) & (owners[window] != n)
        shares[n] = np.count_nonzero(stopped) / max(stopped.size, 1)
    return shares


def _ground(rays: np.ndarray, depths: np.ndarray, backdrop: Backdrop) -> np.ndarray:
    """The road under the rays that met nothing, beside the recorded view and near the sensor."""
    rays = rays[np.isinf(depths) & (rays[..., 2] < -backdrop.sensor_height / _GROUND_RANGE_M)]
    points = rays * (-backdrop.sensor_height / rays[:, 2:])
    points[:, 2] = backdrop.road_z(points[:, :2])
    return points.astype(np.float32)
