import pytest

from benchmarks.ablation import VARIANTS, tabulate
from msgrid_ros.model.network import Network
from msgrid_training.settings import load_settings


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "default"])
def test_each_variant_removes_something(variant):
    def size(*overrides):
        network = Network(load_settings("default", *overrides).model)
        return sum(tensor.numel() for tensor in (*network.parameters(), *network.buffers()))

    assert size(*VARIANTS[variant]) < size()


def test_the_table_gives_means_spreads_and_changes():
    table = tabulate({"default": [{"car": 70.0}, {"car": 74.0}], "no-gate": [{"car": 71.5}]})
    assert table.splitlines()[2:] == [
        "| default | 2 | 72.0 ± 2.0 |",
        "| no gate | 1 | 71.5 (-0.5) |",
    ]
