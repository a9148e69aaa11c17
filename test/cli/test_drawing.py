import numpy as np
import pytest
from matplotlib.image import imread

from msgrid_ros.boxes import corners, transform_boxes, transform_points
from msgrid_ros.cli.drawing import draw
from msgrid_ros.detections import Mounting
from recordings import CAR, scatter

POINTS, BOXES = scatter(2000), np.array([CAR])
ROAD = POINTS[:, 2] < -1.6
GENERATED = 0.8 * corners(BOXES)[0] + 0.2 * BOXES[0, :3]


@pytest.fixture
def picture(tmp_path):
    def render(*arguments, **options):
        draw(tmp_path / "a.png", *arguments, **options)
        return imread(tmp_path / "a.png")[100:, :, :3]  # without the key

    return render


@pytest.mark.parametrize(
    ("width", "panels"),
    [
        (2, [np.s_[:, :1300], np.s_[:500, 1320:], np.s_[550:, 1320:]]),
        (0.3, [np.s_[:530], np.s_[560:, :630], np.s_[560:, 660:1260], np.s_[560:, 1290:]]),
    ],
)
def test_generated_points_show_in_every_view(picture, width, panels):
    scene = (POINTS * (1, width, 1, 1), BOXES, ["$a_$"], [0.9], ROAD)
    changed = (picture(*scene, GENERATED) != picture(*scene)).any(axis=2)
    assert all(changed[panel].any() for panel in panels)


def test_an_inverted_cloud_and_a_road_cloud_are_drawn_the_same(picture):
    upright = picture(POINTS, BOXES, ["car"], [0.9], ROAD)
    flip = np.diag([1.0, -1, -1, 1])
    points, boxes = transform_points(POINTS, flip), transform_boxes(BOXES, flip)
    inverted = picture(points, boxes, ["car"], [0.9], points[ROAD], mounting=Mounting((0, 0, -1)))
    assert np.abs(upright - inverted).mean() < 1e-5


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "points", [np.empty((0, 3)), np.array([[np.nan, 0, 0], [1e30, np.inf, 0]])]
)
def test_nothing_to_draw(picture, points):
    assert picture(points, np.empty((0, 9)), [], []).shape == (980, 1920, 3)
