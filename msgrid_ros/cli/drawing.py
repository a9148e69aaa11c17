"""A picture of one cloud: the scene from above, and one object from the side the sensor missed."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from msgrid_ros.boxes import EDGES, contains, corners, rotations
from msgrid_ros.classes import UNKNOWN, object_class
from msgrid_ros.detections import Mounting
from msgrid_ros.objects import Objects

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")

_SIZE_IN, _DPI = (16, 9), 120
_PAGE, _PANEL, _RULE, _FAINT, _INK = "#080b11", "#0e131c", "#263042", "#8593a9", "#eef3fa"
_ROAD, _GENERATED, _OBSTACLE = "#2b5c8a", "#ee82ff", "#c9a66b"
_STYLE = {"text.parse_math": False, "text.color": _INK, "font.size": 11, "axes.edgecolor": _RULE}
# Left, bottom, width and height of the overview, then of the close-ups, which go beside a square
# scene and below a long one.
_ALONE = [(0.012, 0.02, 0.976, 0.9)]
_BESIDE = [(0.012, 0.02, 0.666, 0.9), (0.688, 0.02, 0.3, 0.392), (0.688, 0.43, 0.3, 0.49)]
_BELOW = [(0.012, 0.41, 0.976, 0.51)] + [(x, 0.02, 0.3187, 0.372) for x in (0.6693, 0.3407, 0.012)]
_RANGE_M = 120.0
_MOST_POINTS = 300_000  # of each kind: more would fall on the same pixels

Projection = Callable[[np.ndarray], np.ndarray]
"""From (..., 3) positions to (..., 2) places on a panel."""


class _Drawn(NamedTuple):
    """Everything that is drawn, with the ground at z = 0."""

    points: np.ndarray
    road: np.ndarray
    generated: np.ndarray
    objects: Objects
    obstacles: np.ndarray
    """(K, 9) boxes."""
    sensor: np.ndarray


def draw(
    path: str | Path,
    points: np.ndarray,
    boxes: Any,
    labels: Any,
    scores: Any,
    *rest: Any,
    **named: Any,
) -> None:
    """Write the `picture` of plain arrays: (M, 9) boxes, and their labels and scores."""
    save(picture(points, Objects(boxes, labels, scores), *rest, **named), path)


def save(image: Image.Image, path: str | Path) -> None:
    image.save(path, compress_level=1)  # by default, a PNG takes as long to compress as to draw


def picture(
    points: np.ndarray,
    objects: Objects,
    road: np.ndarray | None = None,
    surface_points: np.ndarray | None = None,
    mounting: Mounting | None = None,
    title: str = "",
) -> Image.Image:
    """A 1920 × 1080 picture of (N, 3 or 4) points and their objects, all in one frame.

    `road` is an (N,) mask or (R, 3 or 4) points. With `mounting`, a tilted cloud is drawn level.
    Objects labelled "unknown" are drawn as obstacles.
    """
    mounting, named = mounting or Mounting(), objects.labels != UNKNOWN
    levelling = mounting.levelling

    def level(cloud: np.ndarray | None) -> np.ndarray:
        xyz = np.empty((0, 3)) if cloud is None else cloud[:: 1 + len(cloud) // _MOST_POINTS, :3]
        with np.errstate(invalid="ignore"):
            rows = levelling[:3, :3] @ xyz.T + levelling[:3, 3:]
        return rows.compress((np.abs(rows) < _RANGE_M).all(axis=0), axis=1).T

    if road is not None and road.ndim == 1:
        points, road = points.compress(~road, axis=0), points.compress(road, axis=0)
    elif road is not None:
        points = points[~np.isin(_keys(points), _keys(road))]
    scene = _Drawn(
        level(points),
        level(road),
        level(surface_points),
        objects[named].transformed(levelling),
        objects[~named].transformed(levelling).boxes,
        np.array([0, 0, mounting.sensor_height]),
    )
    with style.context(["default", _STYLE]):
        figure = Figure(_SIZE_IN, _DPI, facecolor=_PAGE)
        _header(figure, scene, title)
        chosen, shown = _best_example(scene), _extent(scene)
        length, width = np.ptp(shown, axis=0)
        layout = _ALONE if chosen is None else _BELOW if length > 2.3 * width else _BESIDE
        panels = [figure.add_axes(at, facecolor=_PANEL, xticks=[], yticks=[]) for at in layout]
        _overview(panels[0], scene, shown, chosen)
        if chosen is not None:
            _from_above(panels[1], scene, chosen)
            for panel, hidden in zip(panels[2:], (True, False), strict=False):
                _in_perspective(panel, scene, chosen, hidden)
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGB", size, pixels, "raw", "RGBX")


def _keys(points: np.ndarray) -> np.ndarray:
    """(N,) numbers that are equal for equal points."""
    return np.ascontiguousarray(points[:, :2], np.float32).view(np.int64)[:, 0]


def _colour(label: str) -> str:
    return to_hex(object_class(label).colour)


def _header(figure: Figure, scene: _Drawn, title: str) -> None:
    figure.text(
        0.014, 0.96, title.encode(errors="replace").decode(), size=15, weight="bold", va="center"
    )
    counts = sorted(Counter(scene.objects.labels).items())
    keys = [(f"{label} ({count})", _colour(label), "s") for label, count in counts]
    keys += [(f"obstacle ({len(scene.obstacles)})", _OBSTACLE, "s")]
    keys += [("measured", _INK, "o"), ("road", _ROAD, "o"), ("generated", _GENERATED, "o")]
    figure.legend(
        [Line2D([], [], ls="", marker=marker, color=colour, ms=8) for _, colour, marker in keys],
        [name for name, _, _ in keys],
        loc="center right",
        bbox_to_anchor=(0.992, 0.96),
        ncol=len(keys),
        frameon=False,
        fontsize=12,
        handletextpad=0.1,
        columnspacing=1.2,
    )


def _frame(axes: Axes, shown: np.ndarray, margin: float, caption: str) -> None:
    """Show all of the (N, 2) places, with equal scales."""
    low, high, pixels = shown.min(axis=0), shown.max(axis=0), axes.bbox.size
    reach = ((high - low) / pixels).max() * pixels * (0.5 + margin)
    limits = (low + high)[:, None] / 2 + reach[:, None] * (-1, 1)
    axes.set(xlim=limits[0], ylim=limits[1])
    backing = {"facecolor": _PANEL, "edgecolor": "none", "alpha": 0.85}
    axes.annotate(caption, (0, 1), (10, -20), "axes fraction", "offset points", bbox=backing)


def _dots(axes: Axes, places: np.ndarray, colour: Any, size: float, **look: Any) -> None:
    axes.plot(*places.T, "o", color=colour, ms=size, mew=0, **look)


def _boxes(axes: Axes, boxes: np.ndarray, colours: list[str], view: Projection, lw: float) -> None:
    """Wire frames with a faint floor, and on each roof a chevron that points ahead."""
    vertices = corners(boxes)
    front, roof = vertices[:, 4:6], vertices[:, 4:].mean(axis=1, keepdims=True)
    tip = front.mean(axis=1, keepdims=True)
    chevrons = np.concatenate([front - (tip - roof) * 0.45, tip], axis=1)[:, [[0, 2], [1, 2]]]
    lines = view(np.concatenate([vertices[:, EDGES], chevrons], axis=1))
    each = [colour for colour in colours for _ in range(lines.shape[1])]
    floors = [to_rgba(colour, 0.12) for colour in colours]
    axes.add_collection(PolyCollection(list(view(vertices[:, :4])), facecolors=floors, zorder=0.5))
    axes.add_collection(LineCollection(list(lines.reshape(-1, 2, 2)), colors=each, lw=lw, zorder=4))


def _extent(scene: _Drawn) -> np.ndarray:
    """(N, 2) places that the overview must show: the sensor, every box and most of the cloud."""
    every = np.vstack([scene.sensor, scene.points, scene.road])
    bulk = np.percentile(every[:: 1 + len(every) // 5000], [3, 97], axis=0)
    around = np.array([(-4, -4, 0), (4, 4, 0)])
    return np.vstack([bulk, corners(scene.objects.boxes).reshape(-1, 3), around])[:, :2]


def _overview(axes: Axes, scene: _Drawn, shown: np.ndarray, chosen: int | None) -> None:
    _frame(axes, shown, 0.04, "From above, x to the right")
    turn = np.linspace(0, 2 * np.pi, 181)
    for radius in (20, 40, 60, 80):
        axes.plot(radius * np.cos(turn), radius * np.sin(turn), color=_RULE, lw=0.7, zorder=0)
        y = max(-0.8 * radius, 0.95 * axes.get_ylim()[0])
        axes.annotate(
            f"{radius} m ", (np.sqrt(radius**2 - y**2), y), ha="right", color=_FAINT, size=9
        )
    _dots(axes, scene.road[:, :2], _ROAD, 1.1)
    bands = np.digitize(scene.points[:, 2], [0.5, 1.0, 1.6, 2.4])
    for band, shade in enumerate(colormaps["bone"](np.linspace(0.6, 0.95, 5))):
        _dots(axes, scene.points[bands == band, :2], shade, 1.2)
    _dots(axes, scene.generated[:, :2], _GENERATED, 1.0, alpha=0.8, zorder=3)
    footprints = list(corners(scene.obstacles)[:, :4, :2])
    axes.add_collection(PolyCollection(footprints, fc="none", ec=_OBSTACLE, lw=0.6, zorder=3))
    colours = [_colour(label) for label in scene.objects.labels]
    _boxes(axes, scene.objects.boxes, colours, lambda xyz: xyz[..., :2], 1.3)
    axes.plot(0, 0, marker=">", color=_INK, ms=9, mec=_PANEL, zorder=5)
    _captions(axes, scene, corners(scene.objects.boxes)[..., :2], chosen)


def _captions(axes: Axes, scene: _Drawn, footprints: np.ndarray, chosen: int | None) -> None:
    """Name each box, above or below it, wherever that covers no other box or name."""
    pixels = axes.transData.transform(footprints.reshape(-1, 2)).reshape(-1, 8, 2)
    taken = list(np.hstack([pixels.min(axis=1), pixels.max(axis=1)]))
    for i in sorted(range(len(footprints)), key=lambda i: i != chosen):
        text, colour = (
            f"{scene.objects.labels[i]} {scene.objects.scores[i]:.2f}",
            _colour(scene.objects.labels[i]),
        )
        left, bottom, right, top = taken[i]
        half = np.array([4.4 * len(text) + 3, 10])
        for y in (top + 14, bottom - 14):
            centre = np.array([(left + right) / 2, y])
            low, high = np.hsplit(np.array(taken), 2)
            if not ((centre - half < high) & (centre + half > low)).all(axis=1).any():
                taken.append(np.hstack([centre - half, centre + half]))
                ink, fill = (_PAGE, colour) if i == chosen else (colour, _PAGE)
                place = axes.transData.inverted().transform(centre)
                axes.text(
                    place[0],
                    place[1],
                    text,
                    {"color": ink, "size": 9, "ha": "center", "va": "center", "clip_on": True},
                    bbox={"boxstyle": "round,pad=0.2", "fc": fill, "ec": "none", "alpha": 0.85},
                    zorder=6,
                )
                break


def _best_example(scene: _Drawn) -> int | None:
    """The object to look at closely: a sure car, near enough to be dense but seen whole."""
    if not len(scene.objects.boxes):
        return None
    distance = np.linalg.norm(scene.objects.boxes[:, :2], axis=1)
    merit = scene.objects.scores - np.abs(distance - 12) / 60
    return int(np.argmax(merit + (scene.objects.labels == "car")))


def _close_up(axes: Axes, scene: _Drawn, chosen: int, view: Projection, caption: str) -> None:
    box = scene.objects.boxes[chosen : chosen + 1]

    def near(cloud: np.ndarray, margin: float) -> np.ndarray:
        cloud = cloud[np.abs(cloud[:, 0] - box[0, 0]) < box[0, 3:6].max() + 2 * margin]
        return cloud[contains(box, cloud, margin)[0]]

    _frame(axes, view(corners(box)[0]), 0.21, caption)
    _dots(axes, view(near(scene.road, 2.0)), _ROAD, 2.0, alpha=0.5)
    _dots(axes, view(near(scene.points, 0.15)), _INK, 2.0, alpha=0.75)
    _dots(axes, view(near(scene.generated, 0.3)), _GENERATED, 4.2, alpha=0.9, zorder=3)
    _boxes(axes, box, [_colour(scene.objects.labels[chosen])], view, 1.2)

    sight = scene.sensor - box[0, :3]
    sight[2] = 0
    start, ahead = view(box[0, :3] + np.outer([0, 0.1], sight / (np.linalg.norm(sight) + 1e-9)))
    arrow = 22 * (ahead - start) / (np.linalg.norm(ahead - start) + 1e-9)
    look = {"arrowstyle": "-|>", "color": _FAINT, "lw": 1.4, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (26, 26) + arrow / 2, (26, 26) - arrow / 2, "axes points", arrowprops=look)
    text = f"to the sensor, {np.linalg.norm(sight):.0f} m"
    axes.annotate(text, (46, 26), xycoords="axes points", va="center", color=_FAINT, size=10)


def _in_perspective(axes: Axes, scene: _Drawn, chosen: int, hidden: bool) -> None:
    """From above the corner that faces away from the sensor, or else towards it."""
    box = scene.objects.boxes[chosen]
    away = np.arctan2(box[1], box[0]) - box[8] + (0 if hidden else np.pi)
    bearing = box[8] + np.arctan2(np.copysign(1.3, np.sin(away)), np.copysign(1, np.cos(away)))
    back = np.array([np.cos(bearing), np.sin(bearing), 0.38])
    right = np.cross((0, 0, 1), back)
    axes_of_eye = np.array([right, np.cross(back, right), back])
    axes_of_eye /= np.linalg.norm(axes_of_eye, axis=1, keepdims=True)
    distance = 2 * box[3:6].max() + 5

    def view(xyz: np.ndarray) -> np.ndarray:
        seen = (xyz - box[:3]) @ axes_of_eye.T
        return seen[..., :2] / (distance - seen[..., 2:])

    name = f"{scene.objects.labels[chosen]} {scene.objects.scores[chosen]:.2f}"
    side = "cannot see" if hidden else "sees"
    _close_up(axes, scene, chosen, view, f"{name}, from the side that the sensor {side}")


def _from_above(axes: Axes, scene: _Drawn, chosen: int) -> None:
    length, width, height = scene.objects.boxes[chosen, 3:6]
    turn = rotations(scene.objects.boxes)[chosen, :, :2]
    caption = f"From above: {length:.2f} × {width:.2f} × {height:.2f} m"
    _close_up(axes, scene, chosen, lambda xyz: xyz @ turn, caption)
