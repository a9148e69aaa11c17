"""Brief training on a few real frames: a small field, few proposals and no augmentation."""

import torch

from msgrid_ros.io.kitti_layout import list_frames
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
    "data={half_beams: 0, quarter_beams: 0, rough: 0}",
    "run={batch: 2, steps: 260}",
    "loss.proposals.per_scene=16",
)
GENTLY = (
    "optimiser={rate: 0.002, warm_up: 0.1}",
    "loss.proposals={candidates: 256, limit: 32}",
    "model.head.dropout=0",
)
ANCHORS = (FIELD, *GENTLY, "model.first.norm_momentum=0.1", "model.proposals.limit=20")
FEW_POINTS = """model.first={points: 2048, layers: [
  {points: 512, radii_m: [0.2, 0.4, 0.8], neighbours: [4, 4, 8], width: 64},
  {points: 192, radii_m: [0.4, 0.8, 1.6], neighbours: [4, 4, 8], width: 128, sampling: weighted},
  {points: 96, radii_m: [1.6, 3.2, 4.8], neighbours: [4, 4, 8], width: 256, sampling: weighted}],
  votes: {points: 32, radii_m: [4.8, 6.4], neighbours: [12, 20], width: 512, sampling: first}}"""
CHEAPER = {
    # With no jitter it learns the very voxels, which the slightest change of levelling moves.
    "default": ("run.steps=300", "data={shift_m: 0.05, scale: 0.02}"),
    "pgrcnn": ANCHORS,
    "msgrid-4-6": ANCHORS,
    "msgrid-6-8": (*ANCHORS, "loss.proposals.per_scene=8"),
    "o2sat": (
        *(FEW_POINTS, FIELD, *GENTLY, "model.surface.points=48", "model.reweighting.dropout=0"),
        *("optimiser.rate=0.004", "run={batch: 4, steps: 700}", "loss.proposals.per_scene=4"),
        "model.proposals.voting_overlap=0.45",  # from so few points, a single vote is noisy
    ),
}


def learn(data, preset, folder, *overrides, names=FRAMES):
    """The weights file, and each frame with its scan."""
    frames = [f for f in list_frames(data / "kitti", "train_subset") if f.name in names]
    settings = load_settings(preset, *BRIEFLY, *CHEAPER[preset], *overrides)
    weights = train(Scenes(frames, settings.model, settings.data, 0), settings, folder)
    return weights, [(frame, read_scan(frame.scan)) for frame in frames]


def best_overlaps(frame, boxes, labels, within_m):
    """For each car that is near enough, its highest 3D IoU with a detected car."""
    cars = frame.boxes[(frame.labels == "car") & (frame.boxes[:, 0] < within_m)]
    found = boxes[labels == "car"]
    assert len(found)
    return volume_iou(*(torch.tensor(each).float()[None] for each in (cars, found)))[0].amax(dim=1)
