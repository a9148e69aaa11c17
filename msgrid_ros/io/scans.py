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

_COLUMN_COUNTS = range(3, 13)
_BLOCK = 840  # values in each of the eight samples that a long file is judged by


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
    # KITTI's own rows. With any other length, these would be coordinates and padding.
    kitti = ((values[3::52] >= 0) & (values[3::52] <= 1)).all() and (values[5::120] < -1).any()
    columns = 4 if usual == 4 and size % 16 == 0 and kitti else _count_columns(values, usual)
    if size % (4 * columns):
        raise MsgridError(
            f"truncated: {size:,} bytes is not a whole number of {columns}-column float32 points"
        )
    check_size(len(values) // columns)
    return np.ascontiguousarray(values.reshape(-1, columns)[:, :4])


def _count_columns(values: np.ndarray, usual: int) -> int:
    """The period with which the values' signs and sizes repeat; `usual` if none stands out."""
    if len(values) < 64:
        return usual
    places = np.arange(min(len(values), 8 * _BLOCK))
    places += places // _BLOCK * ((len(values) - len(places)) // 7)
    with np.errstate(invalid="ignore"):
        sample = np.nan_to_num(values[places].astype(float), nan=0, posinf=0, neginf=0)
    traits = np.stack([np.log1p(np.abs(sample).clip(max=1e3)), sample < 0, sample % 1 == 0])
    traits -= traits.mean(axis=1, keepdims=True)
    explained = {}  # the share of the traits' variance that lies between columns
    for count in _COLUMN_COUNTS:
        column = places % count
        means = [np.bincount(column, trait) / np.bincount(column) for trait in traits]
        explained[count] = np.square(means).mean() / (np.square(traits).mean() + 1e-12)
    good = max(explained.values()) * 0.9 - 24 / len(sample)
    period = next(count for count in (usual, *_COLUMN_COUNTS) if explained[count] >= good)
    columns = next(n for n in _COLUMN_COUNTS if n == period or _interleaved(values, n, period))
    sizes = np.abs(sample[places % columns < 3])
    if min((sizes > 1e12).mean(), ((sizes > 0) & (sizes < 1e-12)).mean()) > 0.04:
        raise MsgridError("its values are not float32 coordinates; was it saved as float64?")
    return columns


def _interleaved(values: np.ndarray, columns: int, period: int) -> bool:
    """Whether a period holds several points: low and high beams fire in turn, at one bearing."""
    if period % columns:
        return False
    rows = values[: len(values) // period * period].reshape(-1, period)
    rows = rows[:: 1 + len(rows) // _BLOCK]
    with np.errstate(all="ignore"):
        sines = np.array([rows[:, x + 1] / np.hypot(*rows[:, x : x + 2].T) for x in (0, columns)])
        sines = sines[:, np.isfinite(sines).all(axis=0)]
        return sines.shape[1] > 10 and bool(np.corrcoef(sines)[0, 1] > 0.8)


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
