"""A recording's way through the pipeline, with progress and faults on standard error."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from msgrid_ros.cli.terminal import progress, say
from msgrid_ros.errors import MsgridError, kind_of
from msgrid_ros.gathering import Gathered, Gatherer
from msgrid_ros.io.frames import Frame, Source, Transform
from msgrid_ros.moments import Moment, Rig, after_their_transforms
from msgrid_ros.objects import Objects

if TYPE_CHECKING:
    from msgrid_ros.pipeline import Answer, Pipeline


class Writer(NamedTuple):
    """Where answers go, and if wanted the clouds that got none, and the transforms."""

    answer: Callable[[Moment, "Answer"], None]
    failure: Callable[[Frame, MsgridError], None] | None = None
    transform: Callable[[Transform], None] | None = None


class Answering:
    """Answers every cloud of a source, however long that takes."""

    def __init__(
        self,
        pipeline: "Pipeline",
        rig: Rig,
        source: Source,
        writers: Sequence[Writer],
        paced: bool = True,
    ) -> None:
        """Unless the source is `paced`, its times are made up, and velocities are withheld."""
        self._paced = paced
        self._pipeline, self._rig, self._source, self._writers = pipeline, rig, source, writers
        self._said: set[str] = set()
        self.answered = self.failed = self.objects = 0
        """Counts of clouds, and of the named objects in them."""

    def run(self) -> None:
        """Raises MsgridError if no cloud gets an answer."""
        gatherer = Gatherer(self._source.topics or [""])
        with progress("Detecting", self._source.count) as step:
            for event in after_their_transforms(self._source.events()):
                if isinstance(event, Transform):
                    self._add(event)
                    continue
                if gathered := gatherer.add(event):
                    self._answer(gathered)
                step()
        if gathered := gatherer.flush():
            self._answer(gathered)
        if not self.answered:
            raise MsgridError(f"none of the {self.failed} clouds got an answer")

    def _add(self, transform: Transform) -> None:
        for write in filter(None, (writer.transform for writer in self._writers)):
            write(transform)
        try:
            self._rig.transforms.add(transform)
        except MsgridError as error:
            self._warn("TF", str(error))

    def _answer(self, gathered: Gathered) -> None:
        try:
            moment = self._pipeline.merge(self._rig, gathered)
            answer = self._pipeline.answer(moment)
        except MsgridError as error:
            if self._source.count == 1:
                raise
            self.failed += len(gathered.frames)
            named = gathered.frames[0].name in str(error)
            say(f"error: {error}" if named else f"error: {gathered.frames[0].name}: {error}")
            for report in filter(None, (writer.failure for writer in self._writers)):
                report(gathered.frames[0], error)
            return
        self.answered += len(moment.frames)
        self.failed += len(moment.unused)
        self.objects += len(answer.detections)
        for warning in moment.errors + answer.warnings:
            self._warn(moment.frame.name, warning)
        if not self._paced and np.isfinite(np.asarray(answer.tracks.velocities)).any():
            self._warn(
                moment.frame.name, "velocities are unknown: the scans have no times; give --rate"
            )
            answer = replace(answer, tracks=_without_velocities(answer.tracks))
        for writer in self._writers:
            writer.answer(moment, answer)

    def _warn(self, where: str, text: str) -> None:
        """Each kind of warning is printed once. The JSON lines have them all."""
        if (kind := kind_of(text)) not in self._said:
            self._said.add(kind)
            say(f"warning: {where}: {text}")


def _without_velocities(tracks: Objects) -> Objects:
    neither = np.zeros(len(tracks), bool)
    unknown = np.full((len(tracks), 3), np.nan)
    return replace(tracks, velocities=unknown, moving=neither, stationary=neither)
