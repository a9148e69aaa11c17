import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from msgrid_ros.boxes import rotations, transform_boxes, transform_points
from msgrid_ros.io.scans import read_scan
from msgrid_ros.road import polar, survey
from msgrid_ros.synthetic import Placed, Sensor, Street, street_scan
from msgrid_training.perturb import Hinge, bend

BAND = (0.15, 3.15)


def f1(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def errors_under(ground, boxes):
    """The surface's height above each box's bottom, and the degrees between their normals."""
    boxes = transform_boxes(boxes, ground.mounting.levelling)
    ups = rotations(boxes)[:, :, 2]
    bottoms = boxes[:, :3] - ups * boxes[:, 5:6] / 2
    heights, slopes = ground.surface.at(bottoms[:, :2])
    normals = np.column_stack((-slopes, np.ones(len(slopes))))
    cosines = (normals * ups).sum(axis=1) / np.linalg.norm(normals, axis=1)
    return heights - bottoms[:, 2], np.degrees(np.arccos(np.minimum(cosines, 1)))


@pytest.mark.parametrize("degrees", [-20, -8, 0, 8, 20])
@pytest.mark.parametrize(("distance", "bearing"), [(10, 0), (25, 0), (15, 2.5)])
def test_follows_a_change_of_grade(degrees, distance, bearing):
    scan = street_scan(street=Street(grade_deg=0))
    points, boxes = bend(scan.points, scan.boxes, Hinge(distance, np.radians(degrees), bearing))
    ground = survey(points, BAND)
    heights, tilts = errors_under(ground, boxes)
    assert f1(ground.road, scan.road) > 0.98
    assert np.abs(heights).mean() < 0.1 and (np.abs(heights) < 0.3).mean() > 0.9
    assert tilts.mean() < (2 if degrees else 0.7)


@pytest.mark.parametrize(
    ("sensor", "scene"),
    [
        (Sensor(), Street(20, (15, 200))),
        (Sensor(), Street(bank_deg=6)),
        (Sensor(beams=32, elevation_deg=(-30, 10)), Street()),
        (Sensor(beams=16, elevation_deg=(-15, 15)), Street()),
        (Sensor(elevation_deg=(-45, 45)), Street(ceiling_m=2.6)),
    ],
)
def test_stays_under_near_objects(sensor, scene):
    scan = street_scan(sensor=sensor, street=scene)
    ground = survey(scan.points, BAND)
    heights, _ = errors_under(ground, scan.boxes[np.hypot(*scan.boxes[:, :2].T) < 20])
    assert f1(ground.road, scan.road) > 0.97
    assert len(heights) > 8 and np.abs(heights).max() < 0.3


@pytest.mark.parametrize(
    ("sensor", "near", "size"),
    [
        (Sensor(16, (-15, 15), height_m=1.9), 3, (6, 12, 0.7)),
        (Sensor(128, (-22.5, 22.5), step_deg=0.35, height_m=2.8), 4, (2.5, 12, 0.7)),
        (Sensor(), 10, (6, 12, 0.35)),
    ],
)
def test_a_wide_flat_top_is_not_ground(sensor, near, size):
    block = Placed("wall", near + size[0] / 2, 1.5, size=size)
    street = Street(0, traffic=False, scenery=False, objects=(block,))
    scan = street_scan(sensor=sensor, street=street)
    top = (scan.points[:, 2] > size[2] - 0.05 - sensor.height_m) & (np.abs(scan.points[:, 1]) < 1)
    assert top.sum() > 50 and not survey(scan.points, BAND).road[top].any()


def test_reflections_under_the_road_do_not_pull_it_down(street):
    ghosts = street.points[street.road][::400] * (1.8, 1.8, 1.8, 1)
    ground = survey(np.vstack((street.points, ghosts)), BAND)
    assert f1(ground.road[: len(street.road)], street.road) > 0.98


def test_goes_straight_on_beyond_the_range():
    x, y = np.random.default_rng(0).uniform(-120, 120, (2, 200_000))
    points = np.column_stack((x, y, 0.1 * np.maximum(x - 20, 0) - 2))
    places = np.array([(0, 0), (50, 5), (119, 0), (160, 0), (0, -300), (np.nan, 0)])
    heights, slopes = survey(points, BAND).surface.at(places)
    assert heights[:4] == pytest.approx([0, 3, 9.9, 14], abs=0.25)
    assert slopes[:5, 0] == pytest.approx([0, 0.1, 0.1, 0.1, 0], abs=0.01)
    assert np.isnan(heights[5])


@given(st.integers(0, 1000))
def test_bins_hold_their_lowest_points(seed):
    points = np.random.default_rng(seed).normal(0, (45, 45, 1, 1), (3000, 4)).astype(np.float32)
    _, bins, lowest, _ = polar.level_and_bin(points, np.eye(4), 2)
    ranges, inside = np.hypot(*points[:, :2].T), bins != polar.UNUSABLE
    assert (inside == (ranges <= polar.MAX_RANGE_M)).all()
    expected = np.full(polar.UNUSABLE, np.inf)
    np.minimum.at(expected, bins[inside], points[inside, 2])
    np.testing.assert_allclose(lowest[:-1, 2], expected, atol=1e-3)
    # Rings grow with range, and sectors with bearing.
    sectors, rings = np.divmod(bins[inside].astype(int), polar.RINGS)
    bearings = np.arctan2(points[inside, 1], points[inside, 0], dtype=float) % (2 * np.pi)
    assert (np.diff(rings[np.argsort(ranges[inside])]) >= 0).all()
    assert (np.diff(sectors[np.argsort(bearings)]) >= 0).all()


def test_columns_agree_with_the_surface(street):
    ground = survey(street.points, BAND)
    levelled = transform_points(street.points, ground.mounting.levelling)
    heights, slopes = ground.surface.at(levelled[:, :2])
    expected = np.column_stack((levelled[:, :3], levelled[:, 2] - heights, slopes, levelled[:, 3]))
    everything = survey(street.points, (-np.inf, np.inf)).points
    np.testing.assert_allclose(everything, expected, atol=1e-4)
    in_band = (everything[:, 3] >= BAND[0]) & (everything[:, 3] <= BAND[1])
    np.testing.assert_array_equal(ground.points, everything[in_band])
    assert not ground.road[everything[:, 3] >= 0.2].any()


@pytest.mark.parametrize("degrees", [0, 20, -20])
def test_semantic_kitti(data, degrees):
    files = sorted(data.glob("semantic/*.label"))
    assert files
    for file in files:
        classes = np.fromfile(file, "<u4") & 0xFFFF
        hinge = Hinge(15, np.radians(degrees))
        points, _ = bend(read_scan(file.with_suffix(".bin")), np.empty((0, 9)), hinge)
        judged = ~np.isin(classes, (0, 1, 70))
        truth = np.isin(classes, (40, 44, 48, 49, 60, 72))
        assert f1(survey(points, BAND).road[judged], truth[judged]) > 0.98
