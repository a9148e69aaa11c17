"""The Point Cloud Library's file format, in its three encodings."""

import warnings
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.cloud import check_size, choose_fields, stack_columns


class _Header(NamedTuple):
    names: list[str]
    record: np.dtype
    """One point. Its fields are numbered, since padding fields all share a name."""
    points: int
    encoding: str


def read_pcd(path: Path) -> np.ndarray:
    """(N, 3) or (N, 4) float32 points."""
    with path.open("rb") as file:
        header = _read_header(file)
        check_size(header.points)
        chosen = choose_fields(header.names)
        if not header.points:
            return np.empty((0, len(chosen)), np.float32)
        readers = {"ascii": _ascii, "binary": _binary, "binary_compressed": _compressed}
        if header.encoding not in readers:
            raise MsgridError(f"unknown PCD encoding {header.encoding!r}")
        fields = readers[header.encoding](file, header)
    return stack_columns([fields[index][:, 0] for index in chosen])


def _read_header(file: BinaryIO) -> _Header:
    lines: dict[str, list[str]] = {}
    for _ in range(1000):
        if words := file.readline(65536).decode("utf-8-sig", "replace").split():
            lines[words[0].upper()] = words[1:]
        if "DATA" in lines:
            break
    try:
        encoding, names = lines["DATA"][0].lower(), lines["FIELDS"]
        counts = lines.get("COUNT", ["1"] * len(names))
        kinds = [kind.lower() for kind in lines["TYPE"]]
        if not set(kinds) <= {"f", "i", "u"} or min(map(int, counts)) < 1:
            raise ValueError("TYPE must be F, I or U, and COUNT positive")
        fields = zip(names, kinds, lines["SIZE"], counts, strict=True)
        record = [("", f"<{kind}{int(size)}", (int(n),)) for _, kind, size, n in fields]
        points = int(lines["WIDTH"][0]) * int(lines.get("HEIGHT", ["1"])[0])
        header = _Header(names, np.dtype(record), points, encoding)
        stated = int(lines.get("POINTS", [points])[0])
    except KeyError as error:
        raise MsgridError(f"not a whole PCD file: its header has no {error.args[0]} line") from None
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise MsgridError(f"its PCD header is damaged ({error})") from None
    if points != stated or points < 0:
        raise MsgridError(f"its header gives {stated:,} POINTS, but WIDTH × HEIGHT is {points:,}")
    return header


def _read_exactly(file: BinaryIO, size: int) -> np.ndarray:
    left = Path(file.name).stat().st_size - file.tell()
    if left < size:
        raise MsgridError(f"truncated: {left:,} bytes are left where {size:,} are needed")
    return np.fromfile(file, np.uint8, size)


def _ascii(file: BinaryIO, header: _Header) -> list[np.ndarray]:
    ends = np.cumsum([header.record[i].shape[0] for i in range(len(header.names))])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about having no rows, which is reported below
            table = np.loadtxt(file, ndmin=2)
    except ValueError as error:
        raise MsgridError(f"truncated or damaged: {str(error).split(';')[0]}") from None
    if table.shape != (header.points, ends[-1]):
        raise MsgridError(
            f"truncated or damaged: it has {len(table):,} rows of {table.shape[1]} numbers, "
            f"but its header gives {header.points:,} of {ends[-1]}"
        )
    return np.split(table, ends[:-1], axis=1)


def _binary(file: BinaryIO, header: _Header) -> list[np.ndarray]:
    records = _read_exactly(file, header.points * header.record.itemsize).view(header.record)
    return [records[f"f{i}"] for i in range(len(header.names))]


def _compressed(file: BinaryIO, header: _Header) -> list[np.ndarray]:
    """LZF-compressed, and stored field by field instead of point by point."""
    from msgrid_ros.io.lzf import MAX_RATIO, decompress  # needs Numba, which is slow to import

    packed_size, size = _read_exactly(file, 8).view("<u4").tolist()
    packed = _read_exactly(file, packed_size)
    if size != header.points * header.record.itemsize or size > MAX_RATIO * packed_size:
        raise MsgridError("its compressed data is not of the size that its header gives")
    data = np.empty(size, np.uint8)
    if not decompress(packed, data):
        raise MsgridError("its compressed data is damaged")
    types = [header.record[i] for i in range(len(header.names))]
    parts = np.split(data, np.cumsum([header.points * dtype.itemsize for dtype in types])[:-1])
    return [np.frombuffer(part, dtype) for part, dtype in zip(parts, types, strict=True)]
