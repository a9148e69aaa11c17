"""Where `msgrid detect` sends its answers. Each writer takes one frame at a time and keeps none."""

import json
import math
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from msgrid_ros.classes import UNKNOWN
from msgrid_ros.cli.answering import Writer
from msgrid_ros.errors import MsgridError
from msgrid_ros.io.atomic import atomic_output, writing
from msgrid_ros.io.frames import Frame, Source
from msgrid_ros.io.kitti import check_only_results, format_results, to_results, write_results
from msgrid_ros.io.scans import SCAN_SUFFIXES
from msgrid_ros.io.storage.names import BAG_SUFFIXES
from msgrid_ros.moments import Moment
from msgrid_ros.objects import Objects

if TYPE_CHECKING:
    from msgrid_ros.pipeline import Answer

_BOX_COLUMNS = ("x", "y", "z", "length", "width", "height", "roll°", "pitch°", "yaw°")


@writing("the standard output")
def print_table(moment: Moment, answer: "Answer") -> None:
    frame, points, found = moment.frame, moment.points, moment.output.moved(answer.detections)
    mounting = found.mounting
    ground = f"{mounting.height:.2f} m above the ground, tilted {mounting.tilt_deg:.1f}°"
    counts = {"object": len(found), "obstacle": len(found.obstacles)}
    seen = " and ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items())
    origin = f"origin {ground}" if mounting.measured else "no ground in view"
    lines = [f"{frame.name}: {seen} in {len(points):,} points; {origin}"]
    width = max(map(len, ["class", *found.labels]))
    if len(found):
        lines.append(f"  {'class':{width}}  score" + "".join(f"{c:>8}" for c in _BOX_COLUMNS))
    for label, score, box in zip(found.labels, found.scores, found.boxes, strict=True):
        metres = "".join(f"{value:8.2f}" for value in box[:6])
        degrees = "".join(f"{value:8.1f}" for value in np.degrees(box[6:]))
        lines.append(f"  {label:{width}}{score:7.2f}{metres}{degrees}")
    print("\n".join(lines), flush=True)


def json_lines(file: TextIO, name: str | Path) -> Writer:
    @writing(name)
    def write(frame: Frame, **fields: Any) -> None:
        head = {"frame": frame.name, "stamp_ns": frame.stamp, "frame_id": frame.frame_id}
        print(json.dumps(head | fields), file=file, flush=True)

    def write_answer(moment: Moment, answer: "Answer") -> None:
        found = moment.output.moved(answer.detections)
        mounting = found.mounting
        write(
            moment.frame,
            frame_id=moment.output.frame_id,
            points=len(moment.points),
            mounting={
                "height": round(float(mounting.height), 5),
                "up": [round(float(value), 5) for value in mounting.up],
                "measured": bool(mounting.measured),
                "sensor": [round(float(value), 3) for value in mounting.sensor],
                "basis": mounting.basis,
            },
            detections=_entries(found),
            obstacles=_entries(found.obstacles),
            tracks=_entries(moment.output.moved(answer.tracks)),
            warnings=moment.errors + answer.warnings,
        )

    return Writer(write_answer, failure=lambda frame, error: write(frame, error=str(error)))


def _entries(objects: Objects) -> list[dict[str, Any]]:
    """JSON has no NaN, so an unknown velocity is null."""

    def rounded(numbers: np.ndarray) -> list[Any]:
        return numbers.astype(float).round(5).tolist()

    columns = {
        "label": objects.labels.tolist(),
        "score": rounded(objects.scores),
        "box": rounded(objects.boxes),
    }
    if objects.ids is not None and objects.velocities is not None:
        columns["id"] = objects.ids.tolist()
        columns["velocity"] = [None if math.isnan(v[0]) else v for v in rounded(objects.velocities)]
        columns["moving"] = np.asarray(objects.moving).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@contextmanager
def json_file(path: Path, overwrite: bool) -> Iterator[Writer]:
    # In `--jsonl scans/*.bin`, the option takes the first scan.
    if path.suffix.lower() in (*SCAN_SUFFIXES, *BAG_SUFFIXES, ".yaml", ".safetensors"):
        raise MsgridError(f"--jsonl takes a file to write, such as found.jsonl, not {path}")
    with atomic_output(path, overwrite) as new, new.open("w", encoding="utf-8") as file:
        yield json_lines(file, path)


def _cameras(source: Source) -> dict[str, Any]:
    """Each frame's calibration, read first, so that a missing file does not end a long run."""
    cameras = {}
    for frame in source.frames():
        if not frame.calibration:
            raise MsgridError(
                f"KITTI results are in a camera's frame, and {source.path} has no calibration: "
                "give a KITTI folder, with calib beside velodyne, or use --jsonl"
            )
        cameras[frame.name] = frame.calibration()
    return cameras


@contextmanager
def kitti_tracks(path: Path, overwrite: bool, source: Source) -> Iterator[Writer]:
    cameras = _cameras(source)
    if not all(map(str.isdecimal, cameras)):
        raise MsgridError(f"KITTI's tracks need numbered scans, and {source.path} has others")

    @writing(path)
    def write(moment: Moment, answer: "Answer") -> None:
        name, named = moment.frame.name, answer.tracks[answer.tracks.labels != UNKNOWN]
        lines = to_results(named, cameras[name])
        for track, line in zip(
            np.asarray(lines.ids), format_results(lines).splitlines(), strict=True
        ):
            print(int(name), track, line, file=file)

    with atomic_output(path, overwrite) as new, new.open("w", encoding="utf-8") as file:
        yield Writer(write)


@contextmanager
def kitti_results(path: Path, overwrite: bool, source: Source) -> Iterator[Writer]:
    check_only_results(path)
    cameras = _cameras(source)

    def write(moment: Moment, answer: "Answer") -> None:
        name = moment.frame.name
        write_results(folder / f"{name}.txt", to_results(answer.detections, cameras[name]))

    with atomic_output(path, overwrite, holds=(".txt",)) as folder:
        folder.mkdir()
        yield Writer(write)


@contextmanager
def pictures(path: Path, overwrite: bool, source: Source) -> Iterator[Writer]:
    from msgrid_ros.cli.drawing import PICTURE_SUFFIXES, picture, save

    single = path.suffix.lower() in PICTURE_SUFFIXES
    if single and source.count > 1:
        raise MsgridError(f"{source.count} clouds need a folder of pictures, not the file {path}")
    if not single and not path.is_dir() and re.fullmatch(r"\.[A-Za-z]\w{1,3}", path.suffix):
        raise MsgridError(
            f"--picture takes a folder, or a file that ends in {', '.join(PICTURE_SUFFIXES)}, "
            f"not {path}; for a video, use --video"
        )

    saving: Future[None]

    def write(moment: Moment, answer: "Answer") -> None:
        """One picture is compressed while the next is drawn."""
        nonlocal saving
        found, name = answer.detections, moment.frame.name
        shown = Objects.joined(found, found.obstacles), found.road, found.surface_points
        image = picture(moment.points, *shown, found.mounting, name)
        saving.result()
        saving = saver.submit(writing(path)(save), image, new if single else new / f"{name}.png")

    with (
        atomic_output(path, overwrite, holds=() if single else (".png",)) as new,
        ThreadPoolExecutor(1) as saver,
    ):
        saving = saver.submit(lambda: None if single else new.mkdir())
        yield Writer(write)
        saving.result()


@contextmanager
def video(path: Path, overwrite: bool, source: Source) -> Iterator[Writer]:
    from msgrid_ros.cli.video import VIDEO_SUFFIXES, render, render_failure, video_file

    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise MsgridError(
            f"--video takes a file that ends in {', '.join(VIDEO_SUFFIXES)}, not {path}"
        )

    def write(moment: Moment, answer: "Answer") -> None:
        append(render(moment.points, answer, "\n".join([moment.frame.name, *moment.errors])))

    with atomic_output(path, overwrite) as new, video_file(new, source.rate, path) as append:
        yield Writer(
            write, lambda frame, error: append(render_failure(f"{frame.name}: no answer: {error}"))
        )


@contextmanager
def bag(path: Path, overwrite: bool, source: Source, mcap: bool) -> Iterator[Writer]:
    """The input's clouds and transforms, and what the node would have published."""
    from msgrid_ros.io.bag_types import bag_type
    from msgrid_ros.io.bag_writer import create_bag
    from msgrid_ros.outputs import OUTPUTS, Outgoing

    def write(moment: Moment, answer: "Answer") -> None:
        for frame in moment.frames:
            writer.write_cloud(frame, moment.points)  # only a bag has several, and its own bytes
        outgoing, time = Outgoing(bag_type, moment, answer), max(f.time for f in moment.frames)
        for topic, kind, build in OUTPUTS:
            if f"/{topic}" not in source.topics:
                message = build(outgoing)
                writer.write(f"/{topic}", time, message, kind if isinstance(message, bytes) else "")

    with create_bag(path, overwrite, mcap) as writer:
        yield Writer(write, transform=writer.write_transform)
