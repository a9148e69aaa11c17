import itertools
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import recordings
import shuttle
from msgrid_ros import Objects
from msgrid_ros.io.bag_writer import create_bag
from msgrid_ros.io.cloud import decode_cloud
from msgrid_ros.io.frames import Frame, Transform
from msgrid_ros.io.kitti import read_results, read_tracks, to_boxes
from msgrid_ros.io.kitti_calibration import read_calibration
from msgrid_ros.io.messages import nanoseconds, read_detections
from msgrid_ros.outputs import OUTPUTS
from msgrid_ros.synthetic import street_scan
from recordings import LAYOUTS, cloud, read_bag, write_bag, write_files


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_same(line, expected):
    assert [found["label"] for found in line["detections"]] == list(expected.labels)
    boxes = [found["box"] for found in line["detections"]]
    np.testing.assert_allclose(boxes, expected.boxes, atol=1e-3)


@pytest.fixture
def scan(tmp_path, street):
    return write_files(tmp_path, {"[red] $a_$.bin": street.points}) / "[red] $a_$.bin"


def test_a_table_and_a_picture(msgrid, scan, expected):
    status, out, _ = msgrid("detect", scan, "--picture", "a.png")
    title, heading, *rows = out.splitlines()
    assert status == 0 and title.startswith(f"[red] $a_$: {len(expected)} object")
    assert heading.split()[-1] == "yaw°"
    yaws = [float(row.split()[-1]) for row in rows]
    np.testing.assert_allclose(yaws, np.degrees(expected.boxes[:, 8]), atol=0.06)
    assert imread("a.png").shape[:2] == (1080, 1920)


def test_json_is_all_that_is_printed(msgrid, scan, expected):
    assert_same(json.loads(msgrid("detect", scan, "--json").out), expected)
    found = json.loads(msgrid("detect", scan, "--json", "--min-score", "car=1").out)
    assert "car" not in [detection["label"] for detection in found["detections"]]


def test_every_driver_layout_gives_the_plain_layouts_boxes(msgrid, tmp_path, street, expected):
    clouds = [cloud(street.points, layout) for layout in LAYOUTS]
    invalid = np.resize([[np.nan], [np.inf], [0], [1e30]], (64 - len(street.points) % 32, 1))
    organised = np.vstack([invalid.repeat(4, axis=1), street.points])
    clouds.append(cloud(organised, "ouster", height=32, padding=3, order=">"))
    bag = write_bag(tmp_path / "drivers", "mcap", [("/points", message) for message in clouds])
    answers = lines(msgrid("detect", bag, "--json").out)
    assert len(answers) == len(clouds)
    for answer in answers:
        assert_same(answer, expected)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_no_frame_of_a_bag_is_lost(msgrid, tmp_path, street, expected, storage):
    whole = cloud(street.points, "velodyne", stamp=7)
    few = [cloud(street.points[street.road][:count], stamp=7) for count in (0, None)]
    clouds = [*few, replace(whole, data=whole.data[:-9]), whole]
    bag = write_bag(tmp_path / "in", storage, [("/lidar", message) for message in clouds])
    status, _, err = msgrid("detect", bag, "--jsonl", "a.jsonl", "--bag", "out")
    assert status == 1 and "2 of 4 clouds got no answer" in err
    empty, bare, broken, good = lines(Path("a.jsonl").read_text())
    assert "no usable points" in empty["error"] and empty["stamp_ns"] == 7
    assert bare["detections"] == [] and "detections" not in empty
    assert "detections" not in broken and "shorter than its header" in broken["error"]
    assert_same(good, expected)

    topics = read_bag(Path("out"))
    assert [nanoseconds(message.header.stamp) for message in topics["/detections"]] == [7] * 2
    boxes = read_detections(topics["/detections"][-1]).boxes
    np.testing.assert_allclose(boxes, expected.boxes, atol=1e-3)
    np.testing.assert_array_equal(topics["/lidar"][-1].data, whole.data)
    assert len(decode_cloud(topics["/road_points"][-1])) == expected.road.sum()
    assert len(topics["/markers"][-1].markers) > len(expected)


def test_kitti_results_and_pictures_for_every_frame(msgrid, tmp_path, street, expected):
    root = recordings.object_folder(
        tmp_path / "kitti", [street.points, street.points[street.points[:, 0] < 0]]
    )
    assert msgrid("detect", root, "--kitti", "results", "--picture", "pictures").status == 0
    assert sorted(path.name for path in Path("pictures").iterdir()) == ["000000.png", "000001.png"]
    assert Path("results/000001.txt").read_text() == ""
    camera = read_calibration(root / "training/calib/000000.txt")
    boxes = to_boxes(read_results(Path("results/000000.txt")), camera)
    assert len(boxes) >= camera.visible(expected.boxes).sum() > 0
    flat = [0, 1, 2, 3, 4, 5, 8]
    errors = np.abs(boxes[:, None, flat] - expected.boxes[:, flat]).max(axis=2)
    assert errors.min(axis=1).max() < 1e-3


@pytest.mark.parametrize("name", ["label_2", "calib"])
def test_results_never_replace_other_text_files(msgrid, tmp_path, street, name):
    recordings.object_folder(tmp_path / "kitti", [street.points[:9]] * 2)
    folder = shutil.copytree(Path("kitti/training", name), Path("copy"))
    before = (folder / "000001.txt").read_text()
    status, _, err = msgrid("detect", "kitti", "--kitti", folder, "--overwrite")
    assert status == 1 and "not a result file" in err
    assert (folder / "000001.txt").read_text() == before


def test_a_cloud_that_is_out_of_range_is_not_passed_off_as_a_clear_road(msgrid, street):
    np.save("millimetres.npy", street.points * 1000)
    np.save("metres.npy", street.points)
    status, _, err = msgrid("detect", "metres.npy", "millimetres.npy", "--json")
    assert status == 1 and "not in metres" in err and "1 of 2 clouds" in err


def test_a_missing_calibration_is_named_only_where_it_matters(msgrid, tmp_path, street):
    root = recordings.object_folder(tmp_path / "kitti", [street.points[::40]] * 2)
    (root / "training/calib/000001.txt").unlink()
    status, _, err = msgrid("detect", root, "--kitti", "results")
    assert status == 1 and "calib/000001.txt" in err and not Path("results").exists()
    assert msgrid("detect", root).status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nothing.bin", "nothing.bin: no such file"),
        ("cut.bin --jsonl out", "cut.bin: truncated"),
        ("cut.bin cut.bin --jsonl old.txt --overwrite", "none of the 2 clouds"),
        ("old.txt", "neither a scan nor a bag"),
        ("a.bin --jsonl old.txt", "old.txt exists"),
        ("a.bin --jsonl a.bin --overwrite", "would replace a.bin"),
        ("--jsonl cut.bin a.bin --overwrite", "not cut.bin"),
        ("a.bin --jsonl out --bag out", "would replace out"),
        ("a.bin --jsonl old.txt/out", "cannot write"),
        ("a.bin --kitti out", "no calibration"),
        ("a.bin a.bin --picture out.png", "need a folder"),
        ("a.bin --picture review.mp4", "use --video"),
        ("a.bin --video out.gif", "ends in .mp4"),
        ("a.bin --topic /points", "not a bag"),
        ("a.bin --min-score high", "--min-score 'high'"),
        ("a.bin --min-score lorry=0.5 --bag out", "lorry"),
        ("a.bin --weights old.txt --bag out", "old.txt"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(msgrid, tmp_path, arguments, cause):
    files = {"a.bin": bytes(32), "cut.bin": bytes(33), "old.txt": b"old"}
    write_files(tmp_path, files)
    status, out, err = msgrid("detect", *arguments.split())
    assert (status, out) == (1, "") and cause in err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_target_frame_takes_transforms_that_were_recorded_after_the_cloud(msgrid, street, expected):
    def pose(time, x):
        return Transform(time, time, "map", "lidar", (x, 5e6, 0), (0, 0, 0, 1), static=False)

    with create_bag(Path("in")) as bag:
        bag.write_transform(pose(950_000_000, 400_000))
        bag.write_cloud(Frame("", 10**9, 10**9, "lidar", street.points.view))
        bag.write_transform(pose(1_050_000_000, 400_001))
    line = json.loads(msgrid("detect", "in", "--json", "--target-frame", "map").out)
    centres = [found["box"][:3] for found in line["detections"]]
    assert line["frame_id"] == "map"
    np.testing.assert_allclose(
        centres - np.array([400_000.5, 5e6, 0]), expected.boxes[:, :3], atol=1e-3
    )
    status, _, err = msgrid("detect", "in", "--target-frame", "odom")
    assert status == 1 and "TF has no frame 'odom'" in err


def test_obstacles_and_tracks_are_in_json_bags_and_a_video(msgrid, tmp_path):
    """The cloud that cannot be read has a picture too, so that nobody takes it for a clear road."""
    scans = [street_scan(time=n / 10).points for n in range(4)]
    clouds = [cloud(points, stamp=(n + 1) * 10**8) for n, points in enumerate(scans)]
    clouds.append(replace(clouds[0], data=clouds[0].data[:-9]))
    bag = write_bag(tmp_path / "in", "mcap", [("/lidar", message) for message in clouds])
    status, out, _ = msgrid("detect", bag, "--json", "--bag", "out", "--video", "review.mp4")
    *_, before, last, broken = lines(out)
    assert status == 1 and "error" in broken and "NaN" not in out
    assert {entry["label"] for entry in last["obstacles"]} == {"unknown"}
    cars = [{t["id"] for t in line["tracks"] if t["label"] == "car"} for line in (before, last)]
    assert len(cars[0] & cars[1]) >= 5

    topics = read_bag(Path("out"))
    assert [len(topics[f"/{output.topic}"]) for output in OUTPUTS] == [4] * len(OUTPUTS)
    tracks = read_detections(topics["/tracks"][-1])
    assert tracks.ids.tolist() == [track["id"] for track in last["tracks"]]
    assert len(topics["/objects"][-1].objects) == len(last["detections"] + last["obstacles"])
    _, *pictures = pytest.importorskip("imageio_ffmpeg").read_frames("review.mp4")
    bright = [(np.frombuffer(picture, np.uint8) > 128).mean() for picture in pictures]
    assert len(bright) == 5 and min(bright[:4]) > 3 * bright[4] > 0


def test_velocities_from_scans_without_times_are_unknown_unless_the_rate_is_given(msgrid, tmp_path):
    write_files(tmp_path / "in", {f"{n}.bin": street_scan(time=n / 10).points for n in range(4)})
    for options, known in ((), False), (("--rate", "10"), True):
        status, out, err = msgrid("detect", "in", "--json", *options)
        tracks = json.loads(out.splitlines()[-1])["tracks"]
        assert status == 0 and any(track["velocity"] for track in tracks) == known
        assert err.count("the scans have no times; give --rate") == (not known)


@pytest.mark.parametrize("odometry", [True, False])
def test_the_topics_of_a_bag_are_merged(msgrid, odometry):
    times = np.arange(3, 10) / 10
    with create_bag(Path("in")) as bag:
        for pose in (*shuttle.mountings(), *map(shuttle.odometry, [*times, 1.0] * odometry)):
            bag.write_transform(pose)
        for seconds, name in itertools.product(times, shuttle.SENSORS):
            bag.write_cloud(shuttle.cloud(name, seconds))
    topics = [word for name in shuttle.SENSORS for word in ("--topic", f"/{name}/points")]
    status, out, _ = msgrid("detect", "in", "--json", *topics)
    answers = lines(out)
    assert status == 0 and [line["stamp_ns"] for line in answers] == list(map(shuttle.stamp, times))
    last = answers[-1]
    found, obstacles = (
        Objects(*([entry[key] for entry in last[kind]] for key in ("box", "label", "score")))
        for kind in ("detections", "obstacles")
    )
    assert (last["frame_id"], last["warnings"]) == ("base_link", [])
    shuttle.check(found, obstacles, times[-1])


def test_kitti_tracks(msgrid, tmp_path, street):
    root = recordings.object_folder(tmp_path / "kitti", [street.points] * 2)
    assert msgrid("detect", root, "--kitti-tracks", "0000.txt").status == 0
    first, second = read_tracks(Path("0000.txt")).values()
    assert "car" in first.names and set(first.ids) == set(second.ids)
