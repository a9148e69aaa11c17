"""Neighbour tables by a merge join: as queries ascend, so does each step's place in the keys."""

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops.cpu.arrays import array
from msgrid_ros.ops.cpu.vectors import KEYS_AT_ONCE, count_below
from msgrid_ros.ops.keys import DEAD
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

_END = np.full(KEYS_AT_ONCE + 1, np.iinfo(np.int64).max)
"""Stands after the keys, so that no search runs past them."""
_BLOCK = 64


def lookup(keys: Tensor, queries: Tensor, steps: Tensor) -> Tensor:
    table = np.empty((steps.shape[0], queries.shape[0]), np.int32)
    ended, threads = np.concatenate((keys.numpy(), _END)), workers(2 * table.size)
    _lookup(ended, array(queries, np.int64), array(steps, np.int64), table, threads)
    return torch.from_numpy(table)


def search(keys: Tensor, queries: Tensor) -> Tensor:
    return torch.from_numpy(_search(array(keys, np.int64), array(queries, np.int64)))


@jit.serial
def _search(keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """A block of queries bisects in step, within the keys that it spans. None waits for another."""
    rows = np.empty(len(queries), np.int64)
    for start in range(0, len(queries), _BLOCK):
        block, ends = queries[start : start + _BLOCK], rows[start:][:_BLOCK]
        low = high = block[0]
        for query in block:
            low, high = min(low, query), max(high, query)
        first = _place(keys, low)
        left = _place(keys, high) - first
        for m in range(len(block)):
            ends[m] = first
        while left > 0:
            half = (left + 1) // 2
            for m in range(len(block)):
                ends[m] += half * (keys[np.uint64(ends[m] + half - 1)] < block[m])
            left -= half
    return rows


@jit.inner
def _place(keys: np.ndarray, query: int) -> int:
    place, left = 0, len(keys) - 1
    while left > 0:
        half = (left + 1) // 2
        place += half * (keys[np.uint64(place + half - 1)] < query)
        left -= half
    return place


@jit.parallel
def _lookup(
    keys: np.ndarray, queries: np.ndarray, steps: np.ndarray, table: np.ndarray, threads: int
) -> None:
    spread(_join, threads, keys, queries, steps, table)


@jit.inner
def _join(
    part: int,
    parts: int,
    keys: np.ndarray,
    queries: np.ndarray,
    steps: np.ndarray,
    table: np.ndarray,
) -> None:
    """Steps come in runs along the innermost axis. Only the first of each needs a search."""
    run = 1
    while run < len(steps) and steps[run] - steps[run - 1] == steps[1] - steps[0]:
        run += 1
    begin, end = share(len(queries), part, parts)
    while end > begin and queries[end - 1] == DEAD:
        end -= 1
        for k in range(len(steps)):
            table[k, end] = -1
    cursors = np.zeros(len(steps), np.uint64)
    if run == 3 and len(steps) % 3 == 0:  # the usual windows, for which the loops are unrolled
        _join_runs(keys, queries, steps, table, cursors, begin, end, 3)
    else:
        run = 1 if len(steps) % run else run
        _join_runs(keys, queries, steps, table, cursors, begin, end, run)


@jit.inner
def _join_runs(
    keys: np.ndarray,
    queries: np.ndarray,
    steps: np.ndarray,
    table: np.ndarray,
    cursors: np.ndarray,
    begin: int,
    end: int,
    run: int,
) -> None:
    runs = len(steps) // run
    for m in range(np.uint64(begin), np.uint64(end)):
        query = queries[m]
        for r in range(runs):
            place, passed, first = cursors[r], KEYS_AT_ONCE, np.uint64(r * run)
            while passed == KEYS_AT_ONCE:
                passed = count_below(keys, place, query + steps[first])
                place += np.uint64(passed)
            cursors[r] = place
            for i in range(run):
                k = first + np.uint64(i)
                wanted = query + steps[k]
                while keys[place] < wanted:
                    place += np.uint64(1)
                found = keys[place] == wanted
                table[k, m] = np.int32(place) | (np.int32(found) - 1)
                place += np.uint64(found)
