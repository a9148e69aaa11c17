"""Small text files of words and numbers, with errors that name the file and the line."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from msgrid_ros.errors import MsgridError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise MsgridError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise MsgridError(f"{path} is not UTF-8 text") from None


def read_table(
    path: Path, name_column: int, widths: Sequence[int], layout: str
) -> tuple[np.ndarray, np.ndarray]:
    """The (M,) lower-case names and (M, width - 1) numbers of lines that hold one name each.

    All lines have the same number of values, one of `widths`; `layout` explains them in errors.
    """
    names, numbers = [], []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        words = line.split()
        if not words or words[0].startswith("#"):
            continue
        try:
            if len(words) not in widths:
                expected = " or ".join(map(str, widths))
                raise ValueError(f"{len(words)} values, expected {expected} ({layout})")
            widths = [len(words)]
            names.append(words.pop(name_column).strip("\"'").lower())
            numbers.append([float(word) for word in words])
            if not math.isfinite(sum(numbers[-1])):
                raise ValueError("a value is not finite")
        except ValueError as error:
            raise MsgridError(f"{path}, line {number}: {error}") from None
    return np.array(names, str), np.array(numbers).reshape(len(names), widths[0] - 1)
