import pytest
import torch

from msgrid_ros import ops
from msgrid_ros.ops import plain, spconv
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
