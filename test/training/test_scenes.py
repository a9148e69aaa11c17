"""The making of training scenes, from synthetic scans in a user's own layout."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from msgrid_ros import MsgridError, Objects, ops
from msgrid_ros.boxes import contains, to_box_frame
from msgrid_ros.io.kitti_layout import LabelledScan, list_frames
from msgrid_ros.model.settings import ModelSettings
from msgrid_ros.synthetic import Sensor, street_scan
from msgrid_training.data import shapes
from msgrid_training.data.batch import collate
from msgrid_training.data.dataset import Scenes
from msgrid_training.data.settings import DataSettings


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("scans"), []
    for seed in range(3):
        scan = street_scan(seed, sensor=Sensor(step_deg=0.25))
        np.save(folder / f"{seed}.npy", scan.points)
        objects = Objects(scan.boxes, scan.labels, np.ones(len(scan.boxes)))
        frames.append(LabelledScan(str(seed), folder / f"{seed}.npy", objects))
    return frames


@pytest.fixture(scope="module")
def scenes(frames):
    return Scenes(frames, ModelSettings(), DataSettings(), seed=0)


def test_a_scene_depends_on_its_number_alone(scenes):
    first, other, again = scenes[5], scenes[6], scenes[5]
    assert all(np.array_equal(a, b) for a, b in zip(first, again, strict=True))
    assert not np.array_equal(first.boxes, other.boxes)


def test_boxes_follow_their_points_through_every_move(frames):
    settings = DataSettings(paste=None, slope=1, half_beams=0, quarter_beams=0, rough=0)
    scenes = Scenes(frames[:1], ModelSettings(), settings, seed=1)
    before = contains(frames[0].boxes, np.load(frames[0].scan), 0.05).sum(axis=1)
    for index in range(6):
        sample = scenes[index]
        after = contains(sample.boxes, sample.points, 0.05).sum(axis=1)
        assert np.median(after / before) > 0.8
        assert np.degrees(np.abs(sample.boxes[:, 6:8]).max()) > 0.5


@pytest.mark.parametrize("seed", range(4))
def test_pasted_objects_are_on_free_road_and_cast_shadows(scenes, seed):
    scene = scenes.real[seed % 3]
    scan = scenes.paste(scene, np.random.default_rng(seed))
    real = len(scene.sweep.boxes)
    boxes = scan.boxes[real:]
    assert len(boxes) >= 3
    everything = torch.tensor(scan.boxes)[None]
    everything[:, real:, 3:5] *= 0.85  # neighbours from one frame may touch
    assert ops.footprint_overlap(everything, everything)[0].triu(1)[:, real:].max() < 0.01
    assert np.abs(boxes[:, 2] - boxes[:, 5] / 2 - scene.road_z(boxes[:, :2])).max() < 0.6
    assert contains(boxes, scan.points, 0.01).sum(axis=1).min() >= 5
    old = {row.tobytes() for row in scene.sweep.points}
    assert 0.5 < sum(row.tobytes() in old for row in scan.points) / len(old) < 1


def test_a_completed_shape_has_the_side_that_was_not_seen():
    rng, size = np.random.default_rng(0), np.array([4.0, 1.8, 1.5])
    left = rng.uniform((-0.5, 0.45, -0.3), (0.5, 0.5, 0.5), (600, 3)) * size
    roof = rng.uniform((-0.5, -0.5, 0.45), (0.5, 0.5, 0.5), (900, 3)) * size
    grids = np.array([shapes.occupancy(p, size) for p in (left, np.concatenate([left, roof]))])
    shape = shapes.CELL_CENTRES[shapes.complete(grids, symmetric=True)[0]]
    assert ((shape[:, 1] < -0.4) & (shape[:, 2] < 0)).sum() > 10  # from the mirror
    assert (np.abs(shape[:, 1]) < 0.3).sum() > 10  # from the donor
    assert (shape[np.abs(shape[:, 1]) < 0.4, 2] > 0.4).all()


def test_shapes_stay_on_their_objects_in_mirrored_scenes(frames):
    scenes = Scenes(frames, ModelSettings(), DataSettings(paste=None, mirror=1), seed=0)
    sample = scenes[0]
    fullest = contains(sample.boxes, sample.points).sum(axis=1).argmax()
    box = sample.boxes[fullest]
    local = to_box_frame(sample.points[contains(box[None], sample.points)[0]], box)
    gaps = np.linalg.norm(local[:, None] - sample.shapes[fullest] * box[3:6], axis=2).min(axis=1)
    assert np.median(gaps) < 0.25


def test_a_batch_of_empty_scenes_has_padding(scenes):
    empty = type(scenes[0])(*(part[:0] for part in scenes[0]))
    assert collate([empty, empty]).truth.labels.tolist() == [[-1], [-1]]


def test_labels_of_no_class_are_refused(frames):
    with pytest.raises(MsgridError, match="no label is one of the classes"):
        Scenes(frames[:1], replace(ModelSettings(), classes=("cone",)), DataSettings(), 0)


def test_frames_with_object_points_alone_join_the_bank(data):
    frames = list_frames(data / "kitti", "train")[::60]
    scenes = Scenes(frames, ModelSettings(), DataSettings(), 0)
    assert 0 < scenes.epoch == sum(frame.scan.exists() for frame in frames) < len(frames)
    cars = sum(np.isin(frame.labels, ("car", "van")).sum() for frame in frames)
    assert (scenes.bank.labels == 0).sum() == cars
