"""How the doctor gets a cloud from a file or a live topic, and what it learns of the stream."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from msgrid_ros.cli.doctor.report import Report
from msgrid_ros.errors import MsgridError
from msgrid_ros.gathering import Gathered
from msgrid_ros.io.cloud import DATATYPES, decode_cloud
from msgrid_ros.io.frames import NS_PER_S, Frame, Source
from msgrid_ros.io.sources import open_source
from msgrid_ros.moments import Rig, after_their_transforms

MOST_FRAMES = 300
"""How much of a recording is examined."""
_STAMP_ADVICE = "Give each cloud its own, rising stamp: the answer carries it, and TF needs it."


class Specimen(NamedTuple):
    points: np.ndarray
    rate: float | None
    """In Hz, where the clouds have times of their own."""
    to_base: np.ndarray | None = None
    sensors: np.ndarray | None = None


def from_files(
    report: Report, path: Path, topic: str | None, split: str | None, base_frame: str
) -> Specimen:
    source = open_source(path, topic, split)
    count = f"{source.count:,} cloud{'s' * (source.count > 1)}"
    examined = f"; the first {MOST_FRAMES} examined" if source.count > MOST_FRAMES else ""
    on_topic = f" on {', '.join(source.topics)}" if source.topics else ""
    report.note("input", f"{path}: {source.kind}, {count}{on_topic}{examined}")
    if source.shortfall:
        report.note("incomplete", source.shortfall, "The recording or its copy was cut off.")
    stamps: list[int] = []
    fullest, times, errors, rig = None, [], [], Rig(base_frame=base_frame)
    for frame in islice(_frames(source, rig), MOST_FRAMES):
        if frame.message is not None and not stamps:
            _layout(report, frame.message)
        stamps.append(frame.stamp)
        times.append(frame.time / NS_PER_S)
        try:
            moment = rig.moment(Gathered((frame,)))
            if fullest is None or len(moment.points) > 2 * len(fullest.points):
                fullest = moment
        except MsgridError as error:
            errors.append(error)
    if fullest is None:
        raise errors[0]
    if errors:
        report.fail("unreadable", f"{len(errors)} of {len(stamps)} clouds", str(errors[0]))
    advice = "The recording lacks clouds: record with a reliable subscription, on a faster disk."
    rate = _timing(report, stamps, times, advice) if source.timed else None
    return Specimen(fullest.points, rate, fullest.to_base, fullest.sensors)


def _frames(source: Source, rig: Rig) -> Iterator[Frame]:
    """A source's clouds, while its transforms go into the rig."""
    for event in after_their_transforms(source.events()):
        if isinstance(event, Frame):
            yield event
        else:
            with suppress(MsgridError):
                rig.transforms.add(event)


def from_topic(report: Report, topic: str | None, seconds: float, base_frame: str) -> Specimen:
    from msgrid_ros.ros.probe import listen

    heard = listen(topic, seconds, base_frame)
    topics = ", ".join(heard.cloud_topics)
    if not heard.publishers and heard.cloud is None:
        fault = (
            f"{topic} is not a file, and nothing publishes it" if topic else "no topic to choose"
        )
        raise MsgridError(
            f"{fault}; pass one of these with --topic: {topics}"
            if topics
            else f"{fault}, and no PointCloud2 topic is in sight: start the driver, and give both "
            "sides the same ROS_DOMAIN_ID"
        )
    reliability = "reliable" if heard.reliable else "best-effort"
    publishers = f"{heard.publishers} publisher{'s' * (heard.publishers != 1)}"
    report.note(
        "input",
        f"{heard.topic}: {publishers}, {reliability}; {len(heard.stamps)} clouds in {seconds:g} s",
        "Give each sensor a topic of its own." if heard.publishers > 1 else None,
    )
    advice = (
        "Clouds are lost on the way. Make the driver publish reliably, or give the middleware "
        "larger buffers; see docs/troubleshooting.md."
    )
    if heard.cloud is None:
        raise MsgridError(f"{heard.topic} sent no cloud. Is the sensor running? If so: {advice}")
    _layout(report, heard.cloud)
    return Specimen(
        decode_cloud(heard.cloud),
        _timing(report, heard.stamps, heard.arrivals, advice),
        heard.to_base,
    )


def _layout(report: Report, cloud: Any) -> None:
    fields = ", ".join(
        f"{field.name} {np.dtype(DATATYPES.get(field.datatype, 'V'))} at {field.offset}"
        for field in cloud.fields
    )
    order = ", big-endian" if cloud.is_bigendian else ""
    shape = f"{cloud.height} × {cloud.width:,} points of {cloud.point_step} bytes{order}"
    report.note("layout", f"{shape}: {fields}")
    frame = cloud.header.frame_id
    advice = None if frame else "Set the driver's frame_id: RViz and target_frame need it."
    report.note("frame", frame or "none", advice)


def _timing(
    report: Report, stamps: Sequence[int], times: Sequence[float], loss_advice: str
) -> float | None:
    """Report the rate and the gaps in the stamps, and return the rate. `times` are in seconds."""
    if len(stamps) < 3:
        return None
    steps = np.diff(stamps) / NS_PER_S
    if (stalled := int((steps <= 0).sum())) > 1:  # once is a bag that loops
        report.note("stamps", f"{stalled} of {len(steps)} repeat or go back", _STAMP_ADVICE)
        steps = np.diff(times)
    steps = steps[steps > 0]
    if not len(steps):
        return None
    # Even when most clouds are lost, the shortest steps are still one period long.
    period = float(np.median(steps[steps < 1.5 * np.percentile(steps, 10)]))
    lost = int((np.round(steps / period) - 1).clip(min=0).sum())
    report.note("rate", f"{1 / period:.1f} Hz")
    share = lost / (lost + len(stamps))
    finding = f"{lost} of {lost + len(stamps)} clouds missing ({share:.0%}), going by the gaps"
    report.note("loss", finding if lost else "none", loss_advice if lost else None)
    return 1 / period
