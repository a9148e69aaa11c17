"""Scan files: KITTI and nuScenes `.bin`, `.pcd` and `.npy`."""

import re
from pathlib import Path
from tokenize import TokenError

import numpy as np

from msgrid_ros.detections import MAX_POINTS
from msgrid_ros.errors import MsgridError
from msgrid_ros.io.cloud import check_size, choose_fields, stack_columns
from msgrid_ros.io.pcd import read_pcd

SCAN_SUFFIXES = (".bin", ".pcd", ".npy")

_COLUMN_COUNTS = range(3, 9)
_BLOCK = 840  # values: a whole number of points, for each of those counts


def read_scan(path: str | Path) -> np.ndarray:
    """(N, 4) float32 x, y, z and intensity, or (N, 3) if the file has no intensity."""
    path = Path(path)
    readers = dict(zip(SCAN_SUFFIXES, (_read_bin, read_pcd, _read_npy), strict=True))
    try:
        if path.suffix.lower() not in readers:
            raise MsgridError(f"not a scan file; those end in {', '.join(SCAN_SUFFIXES)}")
        return readers[path.suffix.lower()](path)
    except MsgridError as error:
        raise MsgridError(f"{path}: {error}") from None
    except OSError as error:
        raise MsgridError(f"{path}: {error.strerror or error}") from None


def _read_bin(path: Path) -> np.ndarray:
    """Bare float32 rows. Nothing in the file says how long a row is, so its values have to."""
    size = path.stat().st_size
    usual = 5 if path.name.lower().endswith(".pcd.bin") else 4
    if size > 4 * _COLUMN_COUNTS[-1] * MAX_POINTS:
        check_size(size // (4 * usual))
    values = np.fromfile(path, "<f4")
    if re.fullmatch(rb"[ -~\s]{48}", values[4:16].tobytes()):
        raise MsgridError("it starts with text, not float32 points")
    fourth = values[3::44]  # with any other row length, these would include coordinates
    if usual == 4 and size % 16 == 0 and ((fourth >= 0) & (fourth <= 1)).all():
        columns = 4
    else:
        columns = _count_columns(values, usual)
    if size % (4 * columns):
        raise MsgridError(
            f"truncated: {size:,} bytes is not a whole number of {columns}-column float32 points"
        )
    check_size(len(values) // columns)
    return np.ascontiguousarray(values.reshape(-1, columns)[:, :4])


def _count_columns(values: np.ndarray, usual: int) -> int:
    """The period with which the values' signs and sizes repeat; `usual` if none stands out."""
    blocks = len(values) // _BLOCK
    if blocks > 8:
        values = values[: blocks * _BLOCK].reshape(blocks, -1)[:: blocks // 8].ravel()
    if len(values) < 64:
        return usual
    with np.errstate(invalid="ignore"):
        values = np.nan_to_num(values.astype(float), nan=0, posinf=0, neginf=0)
    traits = np.stack([np.log1p(np.abs(values).clip(max=1e3)), values < 0, values % 1 == 0])
    traits -= traits.mean(axis=1, keepdims=True)
    explained = {}  # the share of the traits' variance that lies between columns
    for count in _COLUMN_COUNTS:
        means = traits[:, : len(values) // count * count].reshape(3, -1, count).mean(axis=1)
        explained[count] = np.square(means).mean() / (np.square(traits).mean() + 1e-12)
    good = max(explained.values()) * 0.9 - 16 / len(values)
    columns = next(count for count in (usual, *_COLUMN_COUNTS) if explained[count] >= good)
    sizes = np.abs(values[np.arange(len(values)) % columns < 3])
    if min((sizes > 1e12).mean(), ((sizes > 0) & (sizes < 1e-12)).mean()) > 0.04:
        raise MsgridError("its values are not float32 coordinates; was it saved as float64?")
    return columns


def _read_npy(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles
    except (ValueError, TypeError, SyntaxError, TokenError, OverflowError) as error:
        raise MsgridError(f"truncated, or not a NumPy array of numbers ({error})") from None
    if names := array.dtype.names:
        columns = [array[names[index]] for index in choose_fields(names)]
    elif array.ndim in (2, 3) and 3 <= array.shape[-1] <= 32:
        columns = list(np.moveaxis(array, -1, 0)[:4])
    else:
        raise MsgridError(f"the array's shape is {array.shape}, not (N, 3) or (N, 4)")
    if any(
        column.dtype.kind not in "fiu" or column.shape != columns[0].shape for column in columns
    ):
        raise MsgridError(f"the array holds {array.dtype}, not one number for each coordinate")
    check_size(columns[0].size)
    return stack_columns([np.asarray(column) for column in columns])
