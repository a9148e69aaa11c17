"""What `Detector` accepts from its users."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from msgrid_ros.detections import MAX_POINTS
from msgrid_ros.errors import MsgridError

MinScore = float | Sequence[float] | Mapping[str, float] | None


def cloud(points: npt.ArrayLike) -> np.ndarray:
    """(N, 3) or (N, 4) floats. Those of over 32 bits stay float64, which a far origin needs."""
    try:
        array = np.asarray(points)
    except (ValueError, TypeError) as error:
        raise MsgridError(f"points must be an (N, 3) or (N, 4) array: {error}") from error
    if array.ndim != 2 or array.shape[1] not in (3, 4) or array.dtype.kind not in "fiu":
        raise MsgridError(
            f"points must be (N, 3) or (N, 4) numbers, not {array.shape} of {array.dtype}"
        )
    if len(array) > MAX_POINTS:
        raise MsgridError(f"the cloud has {len(array):,} points; the limit is {MAX_POINTS:,}")
    return array.astype(np.float64 if array.itemsize > 4 else np.float32, copy=False)


def thresholds(value: MinScore, defaults: Mapping[str, float]) -> np.ndarray:
    """One score threshold for each class of `defaults`, in its order."""
    chosen: Any = {} if value is None else value
    if isinstance(chosen, Mapping):
        for name in chosen.keys() - defaults.keys():
            raise MsgridError(f"min_score names {name!r}; the classes are {', '.join(defaults)}")
        chosen = list({**defaults, **chosen}.values())
    elif np.isscalar(chosen):
        chosen = [chosen] * len(defaults)
    wanted = f"a number from 0 to 1, or one for each of {', '.join(defaults)}"
    scores = _numbers("min_score", chosen, len(defaults), wanted)
    if ((scores < 0) | (scores > 1)).any():
        raise MsgridError(f"min_score must be {wanted}, not {value!r}")
    return scores


def up(value: npt.ArrayLike | None) -> np.ndarray | None:
    """A unit vector."""
    if value is None:
        return None
    vector = _numbers("up", value, 3, "three numbers")
    if not vector.any():
        raise MsgridError("up must be a direction, not three zeros")
    return vector / np.linalg.norm(vector)


def height(value: float | None) -> float | None:
    return None if value is None else float(_numbers("height", value, 1, "a number of metres")[0])


def ego_box(value: npt.ArrayLike | None) -> np.ndarray | None:
    if value is None:
        return None
    box = _numbers("ego_box", value, 6, "lowest x, y, z and highest x, y, z")
    if (box[:3] >= box[3:]).any():
        raise MsgridError(f"ego_box must give lowest x, y, z before highest x, y, z, not {value!r}")
    return box


def ego_box_frame(value: str, base_frame: str = "base_link") -> str:
    """As `Detector` takes it, for a vehicle whose frame may have another name."""
    if value not in ("", "base_link", base_frame):
        raise MsgridError(f"ego_box_frame must be empty or {base_frame!r}, not {value!r}")
    return value and "base_link"


def to_base(value: npt.ArrayLike | None) -> np.ndarray | None:
    """A rigid transform."""
    if value is None:
        return None
    matrix = _numbers("to_base", value, 16, "a 4 × 4 matrix").reshape(4, 4)
    turn = matrix[:3, :3]
    if np.abs(turn @ turn.T - np.eye(3)).max() > 0.01 or matrix[3, :3].any():
        raise MsgridError(f"to_base must be a rotation and a translation, not {matrix.tolist()}")
    return matrix


def sensors(value: npt.ArrayLike | None) -> np.ndarray | None:
    """(S, 3) positions."""
    if value is None:
        return None
    numbers = _numbers("sensors", value, -1, "(S, 3) positions")
    if len(numbers) % 3 or (len(numbers) and np.shape(value)[-1] != 3):
        raise MsgridError(f"sensors must be (S, 3) positions, not {np.shape(value)}")
    return numbers.reshape(-1, 3) if len(numbers) else None


def clearance(value: float, lowest: float) -> float:
    wanted = f"a number of metres above {lowest}"
    (metres,) = _numbers("clearance", value, 1, wanted)
    if metres <= lowest:
        raise MsgridError(f"clearance must be {wanted}, not {value!r}")
    return float(metres)


def _numbers(name: str, value: Any, count: int, wanted: str) -> np.ndarray:
    try:
        return np.asarray_chkfinite(value, dtype=float).reshape(count)
    except (ValueError, TypeError):
        raise MsgridError(f"{name} must be {wanted}, not {value!r}") from None
