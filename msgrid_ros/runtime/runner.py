"""Runs a network on a device and an engine: host arrays in, host arrays out."""

import re
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from msgrid_ros import ops
from msgrid_ros.errors import MsgridError
from msgrid_ros.model.network import Network
from msgrid_ros.ops.engine import resolve


class HostOutput(NamedTuple):
    """`model.values.Output`, on the host."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    surface_points: np.ndarray


def choose_device(name: str) -> torch.device:
    """The device that a user's choice means."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise MsgridError(f"unknown device {name!r}: choose auto, cpu, cuda or cuda:N")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise MsgridError(f"device {name} was asked for, but {why_no_gpu()}")
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        raise MsgridError(f"device {name} was asked for, but the last GPU is cuda:{count - 1}")
    return torch.device("cuda", index)


def why_no_gpu() -> str:
    cause = "sees no GPU" if torch.version.cuda else "was built without CUDA"
    return f"torch {torch.__version__} {cause}"


class Runner:
    warning = ""
    """Why a faster device or engine is not used, if this machine has one."""

    def __init__(self, network: Network, device: str, engine: str) -> None:
        self.device = choose_device(str(device))
        self.engine = resolve(engine, self.device.type)
        self.network = network.to(self.device).eval()

    def __call__(self, points: np.ndarray, min_score: npt.ArrayLike) -> HostOutput:
        """The objects among (n, 7) points; those under `min_score` may be left out."""
        with torch.inference_mode(), ops.use(self.engine):
            output = self.network(torch.from_numpy(points).to(self.device), min_score, crowds=True)
            return HostOutput(*(part.cpu().numpy() for part in output))

    def warm_up(self, points: np.ndarray) -> None:
        self(points, 0.0)
