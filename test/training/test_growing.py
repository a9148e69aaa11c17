"""The preset `grow`: it starts as its parent, and each of its new parts does its job."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from msgrid_ros.model.grid_shapes import SizedGrids, spread
from msgrid_ros.model.network import Network
from msgrid_ros.model.proposals import propose
from msgrid_ros.model.scout import ScoutSettings
from msgrid_ros.model.values import Cloud
from msgrid_ros.model.weights import load
from msgrid_ros.runtime import selfcheck
from msgrid_training.data.batch import Scene, collate
from msgrid_training.fine_tuning import inherit
from msgrid_training.objective import Objective
from msgrid_training.settings import load_settings

FORMAT_1 = Path(__file__).parents[1] / "model" / "format_1.safetensors"
CARS = torch.from_numpy(selfcheck.scene(cars=3))
SETTINGS = load_settings("grow")


def cloud(points):
    return Cloud(points, torch.zeros(len(points), dtype=torch.int64), 1)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Network(SETTINGS.model).eval()


def test_a_grown_network_starts_with_its_parents_answer():
    parent = load(FORMAT_1).network
    old = parent.settings
    child = Network(
        replace(
            old,
            classes=(*old.classes, "bus", "motorcyclist"),
            min_scores=(),
            band_m=SETTINGS.model.band_m,
            first=replace(old.first, range_m=120, scout=ScoutSettings()),
            head=replace(old.head, verdict=True),
        )
    )
    inherit(child, parent)
    points = CARS + torch.tensor([0.013, 0.017, 0, 0, 0, 0, 0])  # off the voxels' borders
    with torch.inference_mode():
        expected, actual = parent(points), child.eval()(points)
    assert len(expected.boxes)
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)


def test_new_classes_start_as_their_relatives(network):
    inherit(network, Network(load_settings("default").model))
    rows = dict(zip(SETTINGS.model.classes, network.first.classify[-1].weight, strict=True))
    assert torch.equal(rows["bus"], rows["truck"])
    assert torch.equal(rows["motorcyclist"], rows["cyclist"])


@pytest.mark.parametrize(("x", "z", "seen"), [(118, 1, 1), (122, 1, 0), (9, 4.5, 1), (9, 4.8, 0)])
def test_how_far_and_how_high_it_sees(network, x, z, seen):
    point = torch.tensor([[x, 0.0, z, z, 0, 0, 0]])
    assert len(network.first(cloud(point)).boxes) == seen


def test_the_scout_drops_the_voxels_of_its_weak_cells_only(network):
    scout, voxels = network.first.scout, network.first.grid(cloud(CARS))
    torch.nn.init.normal_(scout.foreground[-1].weight)
    scout.keep_logit = scout(voxels)[1].logits.median().item()
    kept, overview = scout(voxels)
    strong = overview.blocks.keys[overview.logits[:, 0] > scout.keep_logit]
    assert 0 < len(kept.keys) < len(voxels.keys)
    assert torch.equal(kept.parents(overview.blocks.spacing).keys, strong)


@pytest.mark.parametrize("points", [CARS[:0], CARS])
def test_nothing_left_to_look_at_is_an_empty_answer(network, points):
    network.first.scout.keep_logit = 1.0
    assert not len(network(points).boxes)


def test_an_object_between_two_classes_is_still_proposed(network):
    candidates = network.first(cloud(CARS))
    logits = torch.tensor([0.01, 0.01, 0.01, 0.25, 0.3, 0.01]).logit()
    torn = candidates._replace(logits=logits.expand_as(candidates.logits))
    proposals = propose(torn, 1, SETTINGS.model.proposals, min_score=0.35)
    assert proposals.scores[0].item() == pytest.approx(1 - 0.75 * 0.7)
    assert proposals.labels[0] == 4


def test_grids_and_radii_follow_the_size():
    sizes = torch.tensor([[4.2, 1.8, 1.6], [0.8, 0.65, 1.75], [16, 2.6, 3.5]])
    shapes = [[len(axis.unique()) for axis in grid.T] for grid in SizedGrids(72)(sizes)]
    assert shapes == [[8, 3, 3], [3, 3, 8], [12, 2, 3]]
    assert spread(sizes).tolist() == pytest.approx([1, 1, 1.94], abs=0.01)


@pytest.mark.parametrize(
    ("presence", "fit", "score"), [(0.99, 0.02, 0.51), (0.99, 0.8, 0.9), (0.4, 0.3, 0.4)]
)
def test_presence_decides_and_fit_ranks(network, presence, fit, score):
    presence, fit = torch.tensor([presence, fit]).logit()
    with torch.no_grad():
        network.first.classify[-1].bias.fill_(3)
        network.head.confidence[-1].weight.zero_()
        network.head.confidence[-1].bias.fill_(fit)
        network.head.verdict[-1].bias.copy_(torch.tensor([presence - fit, 0, 0, 0, 0, 9, 0]))
        answer = network(CARS)
    assert answer.scores[0].item() == pytest.approx(score, abs=1e-4)
    assert SETTINGS.model.classes[answer.labels[0]] == "bus"


def test_the_new_parts_learn(network):
    """The proposals are small pedestrians on what is labelled as motorcyclists."""
    voters = CARS[::100].numpy()
    boxes = np.c_[voters[:, :2], np.tile([0.3, 1, 1, 1, 0, 0, 0], (len(voters), 1))]
    count = len(boxes)
    truth = boxes, np.full(count, 5), np.zeros((count, 8, 3)), np.zeros(count, bool)
    with torch.no_grad():
        network.first.classify[-1].bias[1] = 3
    batch = collate([Scene(voters, *truth, np.ones(6, bool))])
    sum(Objective(network, SETTINGS.loss).train()(batch).values()).backward()
    scout, verdict = network.first.scout, network.head.verdict[-1].bias.grad
    assert scout.foreground[-1].bias.grad < 0
    assert scout.context.weight.grad.any()
    assert verdict[0] != 0
    assert verdict[1 + 5] < 0 < verdict[1 + 1]
