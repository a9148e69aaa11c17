"""The same objects in any frame and on any mounting, through `Detector` at its default settings."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.levelling import CASES, frame, moved
from msgrid_ros import Detector, MsgridError
from msgrid_ros.io.scans import read_scan
from msgrid_ros.model.weights import DEFAULT_WEIGHTS, load
from msgrid_ros.synthetic import Placed, Sensor, Street, sensor_pose, street_scan

CARS = tuple(Placed("car", x, y) for x, y in ((9, 3), (15, -3), (-8, -3), (-14, 3), (22, 3)))
WIDE = Sensor(elevation_deg=(-22, 22), step_deg=0.35)
FLIP = frame(Rotation.from_euler("x", np.pi))


@pytest.fixture(scope="module")
def new():
    network = load(DEFAULT_WEIGHTS).network
    return lambda **settings: Detector(network, "cpu", **settings)


@pytest.fixture(scope="module")
def plain(new, street):
    return new()(street.points)


def only(*objects, **street):
    return Street(0, traffic=False, scenery=False, objects=objects, **street)


def shifts(before, after):
    """From each sure, near box to the nearest one that was found afterwards."""
    sure = before.boxes[(before.scores > 0.7) & (np.hypot(*before.boxes[:, :2].T) < 40), :3]
    assert len(sure) and len(after)
    return np.linalg.norm(sure[:, None] - after.boxes[:, :3], axis=2).min(axis=1)


@pytest.mark.parametrize("name", CASES)
def test_the_street_in_another_frame(new, street, plain, name):
    matrix, edit = CASES[name]
    points = edit(street.points, plain) if edit else street.points
    found = new()(moved(points, matrix))
    assert np.linalg.norm(found.mounting.sensor - matrix[:3, 3]) < 0.3 or "removed" in name
    assert (found.mounting.levelling @ matrix)[2, 3] == pytest.approx(1.73, abs=0.2)
    gaps = shifts(plain, found.transformed(np.linalg.inv(matrix)))
    # Without its ground the hill is not known, so the boxes on it reach down too far.
    assert (gaps < 0.5).mean() >= (0.7 if "beam" in name else 0.9)


def test_utm_loses_no_precision(new, street, plain):
    matrix = CASES["UTM"][0]
    found = new()(moved(street.points, matrix), sensors=[matrix[:3, 3]])
    assert found.boxes.dtype == found.obstacles.boxes.dtype == np.float64
    assert np.median(shifts(plain, found.transformed(np.linalg.inv(matrix)))) < 0.01


def test_base_link_behind_a_forward_sensor_on_a_crest(new):
    scene = Street(-5, (8, 200), traffic=False, objects=CARS)
    points = street_scan(sensor=Sensor(azimuth_deg=(-41, 41)), street=scene).points
    matrix = CASES["base_link 4 m behind"][0]
    found = new()(moved(points, matrix)).transformed(np.linalg.inv(matrix))
    assert found.mounting.tilt_deg < 6 and shifts(new()(points), found).max() < 0.5


def test_a_real_scan_in_base_link(new, data):
    points = read_scan(data / "kitti/training/velodyne/000018.bin")
    matrix = CASES["base_link 4 m behind"][0]
    before, after = new()(points), new()(moved(points, matrix))
    assert after.mounting.tilt_deg < 4 and after.mounting.sensor == pytest.approx(
        (4, 0, 1.73), abs=0.3
    )
    assert (before.road == after.road).mean() > 0.99 and (
        before.occupied == after.occupied
    ).mean() > 0.99


@pytest.mark.parametrize("ceiling", [2.2, 3.1])
def test_a_ceiling_changes_nothing(new, ceiling):
    bare, roofed = (
        new()(street_scan(sensor=WIDE, street=only(*CARS, ceiling_m=height)).points)
        for height in (None, ceiling)
    )
    assert shifts(bare, roofed).max() < 0.5 and not len(roofed.obstacles)


def test_the_network_tells_the_floor_of_an_inverted_low_sensor(new):
    sensor, scene = Sensor(32, (-22, 22), height_m=0.7, roll_deg=180), only(*CARS, ceiling_m=2.6)
    found = new()(street_scan(sensor=sensor, street=scene).points).mounting
    assert found.up @ sensor_pose(0, sensor, scene)[2, :3] > 0.999


def test_one_cloud_never_overturns_many(new, street):
    detector, car = new(), street_scan(street=only(CARS[0]))
    for _ in range(4):
        detector(street.points)
    assert detector(moved(street.points, FLIP)).mounting.tilt_deg > 175  # its cars prove it
    found = detector(car.points[~car.road])
    assert found.mounting.tilt_deg < 1 and found.mounting.basis == "earlier clouds"
    assert found.labels.tolist() == ["car"]


@pytest.mark.parametrize(
    "known", [{"up": (0, 0, 1)}, {"to_base": np.eye(4)}], ids=lambda known: next(iter(known))
)
def test_an_up_that_puts_the_cars_on_their_roofs_is_refused(new, street, known):
    with pytest.raises(MsgridError, match="upside down"):
        new(up=known.get("up"))(moved(street.points, FLIP), to_base=known.get("to_base"))


def test_an_ego_box_in_base_link_spares_a_pedestrian_beside_a_turned_sensor(new):
    sensor = Sensor(yaw_deg=45, carrier=True)
    scene = only(Placed("pedestrian", 0, 2.2), Placed("van", -6, 0))
    points, to_base = street_scan(sensor=sensor, street=scene).points, sensor_pose(0, sensor, scene)
    detector = new(ego_box=(-9, -1.3, 0.1, 2.8, 1.3, 3), ego_box_frame="base_link")
    assert detector(points, to_base=to_base).labels.tolist() == ["pedestrian"]
    with pytest.raises(MsgridError, match="no transform"):
        detector(points)
