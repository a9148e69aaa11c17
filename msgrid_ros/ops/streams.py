"""Lets independent parts of the network share the GPU, where each alone is too small to fill it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_spare: ContextVar[Sequence[torch.cuda.Stream]] = ContextVar("spare", default=())


@contextmanager
def lend(streams: Sequence[torch.cuda.Stream]) -> Iterator[None]:
    """Let `together` use these streams beside the current one."""
    token = _spare.set(streams)
    try:
        yield
    finally:
        _spare.reset(token)


def together(*jobs: Callable[[], Tensor]) -> list[Tensor]:
    """The jobs' results. They run side by side if streams were lent, and otherwise in turn."""
    if not (spare := _spare.get()):
        return [job() for job in jobs]
    main, results = torch.cuda.current_stream(), []
    lanes = [main, *spare[: len(jobs) - 1]]
    for lane in lanes[1:]:
        lane.wait_stream(main)
    for number, job in enumerate(jobs):
        with torch.cuda.stream(lanes[number % len(lanes)]), lend(()):
            results.append(job())
    for lane in lanes[1:]:
        main.wait_stream(lane)
    return results
