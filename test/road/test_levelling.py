from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.levelling import moved, random_frame
from msgrid_ros import Detector, MsgridError
from msgrid_ros.boxes import transform_points
from msgrid_ros.detections import Mounting
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.io.scans import read_scan
from msgrid_ros.road import survey
from msgrid_ros.road.levelling import Leveller
from msgrid_ros.synthetic import Placed, Sensor, Street, sensor_pose, street_scan
from msgrid_training.perturb import mounting

BAND = (0.15, 3.15)
SIXTEEN = {"beams": 16, "elevation_deg": (-15, 15)}
WALLS = tuple(Placed("wall", 0, y, size=(140, 0.3, 5)) for y in (-5.5, 8.5))
QUEUE = (Placed("truck", 2, 2.6), Placed("truck", 2, -2.6), Placed("van", 7, 0))
CANYON = (*(Placed("wall", 0, y, size=(140, 0.3, 18)) for y in (-5, 5.5)), *QUEUE)
TURN = st.floats(-np.pi, np.pi)
TILT = st.floats(-0.27, 0.27)


def degrees_between(first, second):
    return np.degrees(np.arccos(np.clip(np.dot(first, second), -1, 1)))


def assert_mounted(found, up, height):
    assert found.measured
    assert degrees_between(found.up, up) < 1.5
    assert found.height == pytest.approx(height, abs=0.12)


@given(st.floats(0.4, 3.5), TILT, TILT, TURN, st.booleans(), st.booleans())
def test_any_rigid_mounting(street, height, roll, pitch, yaw, inverted, wedge):
    points = street.points
    points = points[np.abs(points[:, 1]) < 0.85 * points[:, 0]] if wedge else points
    move = mounting(height, roll + np.pi * inverted, pitch, yaw)
    before, after = survey(points, BAND), survey(transform_points(points, move), BAND)
    assert_mounted(after.mounting, move[:3, 2], height)
    assert (before.road != after.road).mean() < 0.01


@given(st.integers(0, 1000))
def test_any_orientation(street, seed):
    move = np.eye(4)
    move[:3, :3] = Rotation.random(random_state=seed).as_matrix()
    assert_mounted(survey(transform_points(street.points, move), BAND).mounting, move[:3, 2], 1.73)


@given(st.integers(0, 1000))
def test_the_sensor_is_found_in_any_frame(street, seed):
    move = random_frame(np.random.default_rng(seed))
    found = survey(moved(street.points, move), BAND).mounting
    assert degrees_between(found.up, move[:3, 2]) < 1.5
    assert (found.levelling @ move)[2, 3] == pytest.approx(1.73, abs=0.12)
    assert np.linalg.norm(found.sensor - move[:3, 3]) < 0.3 or not any(found.sensor)


def test_a_sensor_at_the_origin_is_exactly_there(street):
    for points in (street.points, street.points[::7], street.points[street.points[:, 0] > 3]):
        assert survey(points, BAND).mounting.sensor == (0, 0, 0)


@pytest.mark.parametrize("roll", [0, np.pi])
def test_objects_tell_up_when_the_origin_is_on_the_ground(street, roll):
    move = mounting(0.0, roll)
    assert_mounted(survey(transform_points(street.points, move), BAND).mounting, move[:3, 2], 0)


SCENES = {
    "low": (Sensor(height_m=0.4), Street()),
    "high, 16 beams": (Sensor(height_m=3.5, **SIXTEEN), Street()),
    "inverted, 16 beams": (Sensor(roll_deg=180, **SIXTEEN), Street()),
    "pitched 40°": (Sensor(pitch_deg=40), Street()),
    "own roof": (Sensor(beams=32, elevation_deg=(-30, 10), carrier=True), Street()),
    "wall beside": (Sensor(), Street(objects=(Placed("wall", 0, 1.3),))),
    "truck ahead": (Sensor(azimuth_deg=(-41, 41)), Street(objects=(Placed("truck", 7, 1.5),))),
    "queue": (Sensor(azimuth_deg=(-41, 41)), Street(objects=QUEUE)),
    "steep hill ahead": (Sensor(azimuth_deg=(-41, 41)), Street(20, (10, 200))),
    "garage": (Sensor(**SIXTEEN), Street(0, ceiling_m=2.4, scenery=False, objects=WALLS)),
    "garage, low": (Sensor(height_m=0.6, **SIXTEEN), Street(0, ceiling_m=2.4, objects=WALLS)),
    "pole": (Sensor(elevation_deg=(-22, 22), height_m=5, pitch_deg=35), Street(0)),
    "high pole, narrow view": (
        Sensor(64, (-35, 35), (-35, 35), height_m=11, pitch_deg=60),
        Street(0),
    ),
    "lowest beam at -7°": (Sensor(elevation_deg=(-7, 10), height_m=2), Street(0)),
    "narrow street": (
        Sensor(128, (-22, 22), step_deg=0.5),
        Street(0, scenery=False, objects=CANYON),
    ),
    "tunnel, inverted": (
        Sensor(elevation_deg=(-45, 45), roll_deg=180),
        Street(0, ceiling_m=4.5, scenery=False, objects=(*WALLS, Placed("car", 6, 0))),
    ),
}


@pytest.mark.parametrize("name", SCENES)
def test_ground_is_told_from_other_planes(name):
    sensor, scene = SCENES[name]
    found = survey(street_scan(sensor=sensor, street=scene).points, BAND).mounting
    assert_mounted(found, sensor_pose(0, sensor, scene)[2, :3], sensor.height_m)


def test_without_ground_the_last_mounting_stands_in(street):
    wall = street_scan(street=Street(0, traffic=False, scenery=False, objects=WALLS[:1]))
    last = Mounting((0.0, 0.6, 0.8), 2.5, measured=True)
    assert survey(wall.points[~wall.road], BAND).mounting == Mounting()
    for points in (street.points[~street.road], wall.points[~wall.road]):
        ground = survey(points, BAND, last)
        assert ground.mounting == Mounting(last.up, last.height, measured=False)
        assert not ground.road.any()
        assert len(ground.points) and (ground.points[:, 2] == ground.points[:, 3]).all()


def test_a_given_up_is_kept_on_a_slope():
    scene = Street(10, (-200, 200))
    scan, pose = street_scan(street=scene), sensor_pose(street=scene)
    ground = survey(scan.points, BAND, up=2 * pose[2, :3])
    assert ground.mounting.up == pytest.approx(pose[2, :3])
    assert np.median(ground.points[:, 4]) == pytest.approx(np.tan(np.radians(10)), abs=0.01)
    assert (ground.road == scan.road).mean() > 0.98


def test_real_scans_remounted(data):
    rng = np.random.default_rng(0)
    for frame in list_frames(data / "kitti", "val_subset")[::3]:
        points = read_scan(frame.scan)
        recorded = survey(points, BAND).mounting
        assert recorded.measured and recorded.tilt_deg < 5 and 1.45 < recorded.height < 2.1
        height, (roll, pitch) = rng.uniform(0.4, 3.5), rng.uniform(-0.19, 0.19, 2)
        move = mounting(height, roll + np.pi * rng.integers(2), pitch, rng.uniform(0, 7))
        found = survey(transform_points(points, move), BAND).mounting
        assert_mounted(found, move[:3, :3] @ recorded.up, recorded.height + height - 1.73)


def test_nuscenes_with_the_carriers_roof(data):
    found = survey(read_scan(data / "sensors/nuscenes_hdl32.pcd.bin"), BAND).mounting
    assert found.measured and found.tilt_deg < 3
    assert found.height == pytest.approx(1.84, abs=0.1)


@pytest.mark.parametrize(
    ("name", "height", "tilt"),
    [
        ("cases/scans/os2_128.bin", 2.0, 0),
        ("cases/scans/os2_32.bin", 2.0, 0),
        ("cases/scans/roof_cut_at_11deg.bin", 2.0, 0),
        ("cases/scans/os0_inverted_tractor.bin", 3.1, 162),
        ("cases/scans/synthetic_alley.bin", 0.5, 0),
        ("cases/scans/synthetic_garage.bin", 0.6, 0),
        ("cases/scans/synthetic_tunnel.bin", 1.7, 0),
        ("sets/dair_roadside/points/000009.bin", 1.7, 0),
    ],
)
def test_hard_scans_are_unmoved_by_a_centimetre_of_noise(data, name, height, tilt):
    points, rng = read_scan(data / name), np.random.default_rng(0)
    for noise in (0, 0.01, 0.01):
        found = survey(points + rng.normal(0, noise, points.shape), BAND).mounting
        assert found.measured and found.tilt_deg == pytest.approx(tilt, abs=4)
        assert found.height == pytest.approx(height, abs=0.3)


def test_desks_indoors_are_not_the_ground(data):
    rooms = sorted(data.glob("sensors/*.pcd"))
    assert rooms and not any(survey(read_scan(room), BAND).mounting.measured for room in rooms)


@pytest.mark.parametrize("name", ["hesai_40p", "hesai_xt32", "velodyne_vlp16"])
def test_the_ceiling_of_a_room_without_a_floor_is_not_taken_for_one(data, name):
    rng, points = np.random.default_rng(1), read_scan(data / f"sensors/{name}.pcd")
    count = Detector(device="cpu")._count_objects
    for matrix in (random_frame(rng) for _ in range(12)):
        with suppress(MsgridError):
            view = Leveller()(moved(points, matrix), count_objects=count)
            assert matrix[:3, 2] @ view.mounting.up > 0.95


@pytest.mark.parametrize(("ceiling", "beams"), [(2.5, (0, 30)), (3, (-1, 15)), (8, (2, 50))])
def test_the_bare_ceiling_of_a_hall_is_not_taken_for_an_inverted_sensors_floor(ceiling, beams):
    walls = [Placed("wall", 0, y, size=(40, 0.3, ceiling)) for y in (-10, 20)]
    walls += [Placed("wall", x, 5, size=(0.3, 30, ceiling)) for x in (-20, 20)]
    hall = Street(0, ceiling_m=ceiling, traffic=False, scenery=False, objects=tuple(walls))
    points = street_scan(sensor=Sensor(32, beams, height_m=0.6), street=hall).points
    with pytest.raises(MsgridError, match="neither seen nor known"):
        Detector(device="cpu")(points)
    assert len(Detector(device="cpu", up=(0, 0, 1), height=0.6)(points).obstacles) >= 4
    for inverted in {"up": (0, 0, -1)}, {"height": ceiling - 0.6}:
        assert Detector(device="cpu", **inverted)(points).mounting.tilt_deg > 175


@pytest.mark.parametrize("walls", [(), (-70, 60)], ids=["pillars alone", "far walls"])
def test_nor_is_the_ceiling_of_a_vast_hall(walls):
    things = [Placed("wall", 0, y, size=(150, 0.3, 5)) for y in walls]
    things += [Placed("wall", x, 6, size=(0.4, 0.4, 5)) for x in (-18, 0, 18)]
    things += [Placed("wall", 6, 0, size=(1.2, 1, 1.4))]
    hall = Street(0, ceiling_m=5, traffic=False, scenery=False, objects=tuple(things))
    points = street_scan(sensor=Sensor(32, (0, 45), height_m=0.6), street=hall).points
    with pytest.raises(MsgridError, match="neither seen nor known"):
        Detector(device="cpu")(points)


@pytest.mark.parametrize("size", [(0.5, 0.5, 1.8), (4, 2, 2.5)])
@pytest.mark.parametrize("bare_clouds", [0, 5])
def test_nor_is_a_ceiling_with_one_thing_under_it_even_after_bare_clouds(bare_clouds, size):
    def hall(*things):
        street = Street(0, ceiling_m=5, traffic=False, scenery=False, objects=things)
        return street_scan(sensor=Sensor(32, (2, 45), height_m=0.6), street=street).points

    detector = Detector(device="cpu")
    assert not any(detector(hall()).occupied.any() for _ in range(bare_clouds))
    with pytest.raises(MsgridError, match="neither seen nor known"):
        detector(hall(Placed("wall", 6, 0, size=size)))


@pytest.mark.parametrize(("grade", "start"), [(6, 10), (8, 7), (10, 8)])
def test_a_low_forward_sensor_sees_a_free_lane_at_the_foot_of_a_ramp(grade, start):
    sensor = Sensor(100, (-12.5, 12.5), (-60, 60), 0.2, height_m=0.7)
    ramp = Street(grade, (start, 70), traffic=False, scenery=False)
    points = street_scan(sensor=sensor, street=ramp).points
    lane = (np.abs(points[:, 1]) < 1.2) & (points[:, 0] < 40)
    assert not Detector(device="cpu")(points).occupied[lane].any()


def test_a_change_of_frame_is_noticed_at_once(street):
    leveller = Leveller()
    for shift in (0, 0, 0, 6, 6, 0):
        sensor = leveller(street.points + np.float32((shift, 0, 0, 0))).mounting.sensor
        assert sensor == pytest.approx((shift, 0, 0), abs=0.3)
