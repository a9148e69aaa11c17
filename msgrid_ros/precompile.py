"""Compiles the kernels of the network and of tracking. `runtime/first_start.py` runs it."""

from msgrid_ros import tracking
from msgrid_ros.model.weights import DEFAULT_WEIGHTS, load
from msgrid_ros.runtime import selfcheck
from msgrid_ros.runtime.runner import Runner


def main() -> None:
    Runner(load(DEFAULT_WEIGHTS).network, "cpu", "numba").warm_up(selfcheck.scene())
    tracking.warm_up()
