import numpy as np
import pytest
import torch

from msgrid_ros import Detector, ops
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.io.scans import read_scan
from msgrid_ros.ops import plain, spconv
from msgrid_ros.synthetic import street_scan
from ops import cases

pytest.importorskip("spconv")


@pytest.mark.parametrize("name", [name for name in cases.CASES if name.startswith("convolve")])
def test_convolution_matches_its_definition(name):
    cases.check(spconv, name)


def test_no_row_is_wrong_when_torch_has_two_threads(two_threads):
    _, (features, table, weight) = cases.convolve(27, 16, 16, outputs=20_000)
    expected = plain.convolve(features, table, weight)
    with ops.use("spconv"), torch.inference_mode():
        for _ in range(5):
            actual = ops.convolve(features, ops.Neighbours(table, len(features)), weight)
            torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize("source", ["synthetic", "kitti"])
def test_both_engines_give_the_same_detections(source, request, two_threads):
    scans = [street_scan().points]
    if source == "kitti":
        frames = list_frames(request.getfixturevalue("data") / "kitti", "whole_scans")
        scans = [read_scan(frame.scan) for frame in frames[::18]]
    ours, theirs = (Detector(device="cpu", engine=engine) for engine in ("numba", "spconv"))
    assert theirs.engine == "spconv"
    answers = [(ours(points), theirs(points)) for points in scans]
    assert sum(len(expected) for expected, _ in answers)
    for expected, actual in answers:
        # Boxes whose scores are nearly equal may change places.
        same = np.linalg.norm(expected.boxes[:, None, :2] - actual.boxes[:, :2], axis=2).argmin(1)
        assert len(actual) == len(expected)
        assert actual.labels[same].tolist() == expected.labels.tolist()
        np.testing.assert_allclose(actual.boxes[same], expected.boxes, atol=1e-2)
        np.testing.assert_allclose(actual.scores[same], expected.scores, atol=1e-2)
