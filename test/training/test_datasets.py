"""What a data set does not label is not learned as background."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from evaluation.kitti_samples import CALIBRATION, CAR, write
from msgrid_ros import MsgridError, Objects
from msgrid_ros.boxes import contains
from msgrid_ros.io.kitti_layout import LabelledScan, list_frames
from msgrid_ros.model.settings import ModelSettings
from msgrid_ros.model.weights import DEFAULT_WEIGHTS, load
from msgrid_ros.synthetic import Sensor, street_scan
from msgrid_training.data.bank import BACKGROUND
from msgrid_training.data.batch import collate
from msgrid_training.data.dataset import Scenes
from msgrid_training.data.settings import DataSettings
from msgrid_training.datasets import describe
from msgrid_training.objective import LossSettings, Objective
from msgrid_training.sources import default_classes

FOUR = ("car", "pedestrian", "cyclist", "truck")


def street(folder, *labelled):
    """A street full of cars and people, of which only some classes have boxes."""
    scan = street_scan(0, sensor=Sensor(step_deg=0.4))
    np.save(write(folder / "0.npy", ""), scan.points)
    objects = Objects(scan.boxes, scan.labels, np.ones(len(scan.boxes)))
    return LabelledScan("0", folder / "0.npy", objects[np.isin(scan.labels, labelled)], folder)


def kitti_format(folder, focal, *labels):
    write(folder / "label_2/000000.txt", "\n".join(CAR.replace("Car", name) for name in labels))
    write(folder / "calib/000000.txt", CALIBRATION.replace("700", focal))
    return list_frames(folder)


def test_no_loss_teaches_that_an_unlabelled_class_is_background(tmp_path):
    network = load(DEFAULT_WEIGHTS).network.eval()
    scenes = Scenes([street(tmp_path, "pedestrian")], network.settings, DataSettings(paste=None), 0)
    _, truth = batch = collate([scenes[0]])
    assert np.array(network.settings.classes)[truth.labelled[0]].tolist() == ["pedestrian"]

    def losses(labelled):
        torch.manual_seed(0)
        no_boxes = truth._replace(labels=truth.labels * 0 - 1, labelled=labelled)
        with torch.no_grad():
            return Objective(network, LossSettings())(batch._replace(truth=no_boxes))

    everything, people = losses(truth.labelled | True), losses(truth.labelled)
    for name in ("sampling", "class", "confidence", "foreground"):
        assert people[name] < everything[name]
    assert not any(losses(truth.labelled & False).values())


def test_background_is_pasted_only_where_its_classes_were_labelled(tmp_path):
    frames = [street(tmp_path / "a", "pedestrian"), street(tmp_path / "b", "car", "pedestrian")]
    scenes = Scenes(frames, ModelSettings(classes=FOUR), DataSettings(), 0)
    pasted = [scenes.paste(scenes.real[1], np.random.default_rng(n)).objects for n in range(5)]
    rows = np.concatenate(pasted)
    clutter = rows[scenes.bank.labels[rows] == BACKGROUND]
    assert len(clutter) and clutter.min() >= scenes.real[1].sweep.objects[0]


@pytest.mark.parametrize(
    ("focal", "labels", "kind", "classes"),
    [
        ("721.5377", ["Van", "Misc"], "Kitti", FOUR),
        ("721.5377", ["Car", "Bus"], "CameraSet", (*FOUR, "bus")),
        ("1266", ["Van", "Misc"], "CameraSet", FOUR),
    ],
)
def test_kittis_format_does_not_make_kitti(tmp_path, focal, labels, kind, classes):
    frames = kitti_format(tmp_path, focal, *labels)
    assert type(describe(frames)[0]).__name__ == kind
    assert tuple(default_classes(frames, FOUR)) == classes


@pytest.mark.parametrize("focal", ["721.5377", "1266"])
def test_a_scan_in_another_order_gets_no_more_beams_than_it_could_have(tmp_path, focal):
    points = np.random.default_rng(0).permutation(street_scan().points)
    (dataset,) = describe(kitti_format(tmp_path, focal, "Car"))
    assert 30 < len(np.unique(dataset.beams(points))) < 128


def test_a_van_among_ones_own_labels_is_a_car(tmp_path):
    write(tmp_path / "points/a.bin", "")
    write(
        tmp_path / "labels/a.txt", "".join(f"1 2 3 4 5 6 0 {n}\n" for n in ("Van", "cone", "car"))
    )
    assert default_classes(list_frames(tmp_path), FOUR) == ["car", "cone"]


def test_only_the_stated_region_and_the_boxes_on_its_edge_are_learned(tmp_path):
    frame = street(tmp_path, "car")
    frame = replace(frame, objects=frame.objects[frame.boxes[:, 0] < -3])
    write(
        tmp_path / "dataset.yaml", "bearings_deg: [150, 210]\r\nrange_m: 30\r\nclasses: [Car, Bus]"
    )
    scenes = Scenes([frame], ModelSettings(classes=("car", "truck", "bus")), DataSettings(), 0)
    backdrop = scenes.real[0]
    points, boxes = backdrop.sweep.points, backdrop.sweep.boxes
    x, y = points[~contains(boxes, points, 0.01).any(axis=0), :2].T
    assert np.degrees(np.abs(np.arctan2(y, -x))).max() == pytest.approx(30, abs=1)
    assert np.hypot(x, y).max() < 30.1
    whole = contains(frame.boxes, np.load(frame.scan)).sum(axis=1)
    assert contains(boxes, points).sum(axis=1) == pytest.approx(whole, abs=2)
    assert backdrop.labelled.tolist() == [True, False, True]
    assert (scenes.paste(backdrop, np.random.default_rng(0)).boxes[:, 0] < 0).all()


def test_a_folder_states_its_names_and_beams(tmp_path):
    write(tmp_path / "points/a.bin", "")
    write(tmp_path / "labels/a.txt", "1 2 3 4 5 6 0 PKW\n1 2 3 4 5 6 0 7")
    write(
        tmp_path / "dataset.yaml", "names: {Pkw: car, 7: traffic cone}\nelevations_deg: [5, -9, 0]"
    )
    frames = list_frames(tmp_path)
    assert default_classes(frames, FOUR) == ["car", "traffic cone"]
    points = np.array([[10, 0, z] for z in (-3, -1, -0.5, 0.3, 1)])
    assert describe(frames)[0].beams(points).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bearing_deg: [0, 1]", "did you mean bearings_deg"),
        ("bearings_deg: [28, -21]", "a lower and a greater"),
        ("range_m: [", "expected"),
        ("- car", "such as range_m"),
    ],
)
def test_a_bad_statement_is_named(tmp_path, text, cause):
    write(tmp_path / "dataset.yaml", text)
    with pytest.raises(MsgridError, match=rf"dataset\.yaml: .*{cause}"):
        describe(kitti_format(tmp_path, "700", "Car"))


def test_scans_do_not_stay_in_memory(tmp_path):
    frame = street(tmp_path, "car", "pedestrian")

    def held(count):
        tracemalloc.start()
        scenes = Scenes([frame] * count, ModelSettings(), DataSettings(), 0)
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert scenes.epoch == count
        return size

    Scenes([frame], ModelSettings(), DataSettings(), 0)  # compiles
    assert held(21) - held(1) < 0.05 * 20 * frame.scan.stat().st_size
