"""Every preset learns a few real frames, and its weights find their cars, in the node too."""

import numpy as np
import pytest
import torch

from msgrid_ros import Detector
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.io.messages import read_detections
from msgrid_ros.io.scans import read_scan
from msgrid_training.data.dataset import Scenes
from msgrid_training.losses.common import volume_iou
from msgrid_training.settings import load_settings
from msgrid_training.trainer import train

FRAMES = ("000096", "000149", "000245")
"""Of the training split. Each has three cars within the field."""
FIELD = "model.first.field={low_m: [3.2, -9.6, -1.27], high_m: [22.4, 9.6, 2.73]}"
BRIEFLY = (
    "data={paste: none, mirror: 0, rotation_deg: 0, scale: 0, shift_m: 0, slope: 0}",
    "data={half_beams: 0, quarter_beams: 0}",
    "run={batch: 3, steps: 200}",
    "loss.proposals.per_scene=6",
)
FEW_PROPOSALS = "loss.proposals={candidates: 256, limit: 32}"
ANCHORS = (FIELD, FEW_PROPOSALS, "model.first.norm_momentum=0.1", "model.proposals.limit=20")
FEW_POINTS = """model.first={
    points: 2048,
    layers: [
        {points: 512, radii_m: [0.2, 0.4, 0.8], neighbours: [4, 4, 8]},
        {points: 192, sampling: weighted, radii_m: [0.4, 0.8, 1.6], neighbours: [4, 4, 8], width: 128},
        {points: 96, sampling: weighted, radii_m: [1.6, 3.2, 4.8], neighbours: [4, 4, 8], width: 256}],
    votes: {points: 48, sampling: first, radii_m: [4.8, 6.4], neighbours: [8, 8], width: 512}}"""
CHEAPER = {
    "default": (),
    "pgrcnn": ANCHORS,
    "msgrid-4-6": ANCHORS,
    "msgrid-6-8": ANCHORS,
    "o2sat": (FEW_POINTS, FIELD, FEW_PROPOSALS, "model.surface.points=32"),
}


def learn(data, preset, folder, *overrides, names=FRAMES):
    """The weights file, and each frame with its scan as the camera sees it."""
    frames = [f for f in list_frames(data / "kitti", "train_subset") if f.name in names]
    settings = load_settings(preset, *BRIEFLY, *CHEAPER[preset], *overrides)
    weights = train(Scenes(frames, settings.model, settings.data, 0), settings, folder)
    scans = [read_scan(frame.scan) for frame in frames]
    return weights, [(f, s[f.calibration.visible(s)]) for f, s in zip(frames, scans, strict=True)]


def assert_finds_the_cars(frame, boxes, labels):
    cars = frame.boxes[(frame.labels == "car") & (frame.boxes[:, 0] < 20)]
    found = boxes[np.array(labels) == "car"]
    assert len(cars) == 3 and len(found) >= 3
    iou = volume_iou(*(torch.tensor(b, dtype=torch.float32)[None] for b in (cars, found)))[0]
    print(frame.name, len(found), "found, at IoU", iou.amax(dim=1).numpy().round(2))
    assert (iou.amax(dim=1) > 0.7).all()


@pytest.mark.slow
@pytest.mark.parametrize("preset", CHEAPER)
def test_a_preset_finds_the_cars_that_it_learned(data, preset, tmp_path):
    weights, frames = learn(data, preset, tmp_path)
    detector = Detector(weights, "cpu")
    for frame, scan in frames:
        found = Detector(weights, "cpu")(scan)
        assert_finds_the_cars(frame, found.boxes, found.labels)
