"""Convex solids, of which everything in the street is built."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull


class Material(NamedTuple):
    """How a surface answers a beam."""

    reflectance: float
    opacity: float = 1.0
    """The share of beams that stop here. The others pass through."""
    echo: float = 0.98
    """The share of stopped beams that give a return."""
    depth: float = 0.0
    """Returns come from up to this many metres behind the surface, as in foliage."""


class Solid(NamedTuple):
    """The points p with n · p + d ≤ 0 for each of its (K, 4) faces (n, d)."""

    faces: np.ndarray
    corners: np.ndarray
    """(V, 3)."""
    material: Material

    def moved(self, transform: np.ndarray, inverse: np.ndarray) -> "Solid":
        """The solid under a 4 × 4 affine transform, given with its inverse."""
        corners = self.corners @ transform[:3, :3].T + transform[:3, 3]
        return Solid(self.faces @ inverse, corners, self.material)


def hull(corners: ArrayLike, material: Material) -> Solid:
    """The smallest convex solid around (V, 3) points."""
    shape = ConvexHull(corners)
    return Solid(
        np.unique(shape.equations.round(9), axis=0), shape.points[shape.vertices], material
    )


def mirrored(half: ArrayLike, material: Material) -> Solid:
    """The hull of points and their mirror images in y = 0."""
    return hull(np.concatenate((half, np.multiply(half, (1, -1, 1)))), material)


def block(low: ArrayLike, high: ArrayLike, material: Material) -> Solid:
    """A box along the axes, between two corners."""
    bounds = np.array((low, high), float)
    faces = np.column_stack((np.vstack((-np.eye(3), np.eye(3))), (bounds * [[1], [-1]]).ravel()))
    return Solid(faces, np.array(list(product(*bounds.T))), material)


def rod(start: ArrayLike, end: ArrayLike, radius: float, material: Material) -> Solid:
    """A twelve-sided cylinder between two points."""
    ends = np.array((start, end), float)
    across = np.linalg.svd(ends[1:] - ends[:1])[2][1:]
    angles = np.arange(12) * np.pi / 6
    ring = radius * np.column_stack((np.cos(angles), np.sin(angles))) @ across
    return hull((ends[:, None] + ring).reshape(-1, 3), material)


def ball(centre: ArrayLike, radii: ArrayLike, material: Material) -> Solid:
    """An ellipsoid along the axes, through 26 points."""
    rays = np.array([ray for ray in product((-1, 0, 1), repeat=3) if any(ray)])
    return hull(rays / np.linalg.norm(rays, axis=1, keepdims=True) * radii + centre, material)
