"""`msgrid detect`: objects in scans, bags and KITTI folders."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from msgrid_ros.cli import options
from msgrid_ros.errors import MsgridError

if TYPE_CHECKING:
    from msgrid_ros import Detector
    from msgrid_ros.cli.writers import Writer
    from msgrid_ros.io.frames import Source


def _output(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Outputs, in any combination")


def detect(
    inputs: Annotated[
        list[Path],
        Argument(help="Scan files (.bin, .pcd, .npy), or one folder, bag or KITTI drive."),
    ],
    json: Annotated[bool, _output("Print one line of JSON for each scan.", "--json")] = False,
    jsonl: Annotated[Path | None, _output("Write those lines to a file.")] = None,
    bag: Annotated[Path | None, _output("Write a ROS 2 bag of the node's topics.")] = None,
    kitti: Annotated[Path | None, _output("Write a folder of KITTI result files.")] = None,
    picture: Annotated[Path | None, _output("Draw NAME.png, or a folder of pictures.")] = None,
    topic: options.Topic = None,
    split: options.Split = None,
    rate: options.Rate = 10.0,
    mcap: options.Mcap = False,
    overwrite: options.Overwrite = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    min_score: options.MinScore = None,
    up: options.Up = None,
    ego_box: options.EgoBox = None,
) -> None:
    """Find objects in scans or a bag. Print a table, or write JSON, a bag, results or pictures."""
    from msgrid_ros.cli import writers
    from msgrid_ros.cli.terminal import check_apart, say, starting_up
    from msgrid_ros.io.sources import open_source

    outputs = [path for path in (jsonl, bag, kitti, picture) if path]
    check_apart(inputs, outputs)
    scores = options.parse_min_score(min_score)
    source = open_source(inputs, topic, split, rate)
    with ExitStack() as stack:
        sinks = []
        if json:
            sinks.append(writers.json_lines(sys.stdout))
        elif source.count == 1 or not outputs:
            sinks.append(writers.Writer(writers.print_table))
        if jsonl:
            sinks.append(stack.enter_context(writers.json_file(jsonl, overwrite)))
        if bag:
            sinks.append(stack.enter_context(writers.bag(bag, overwrite, source, mcap)))
        if kitti:
            sinks.append(stack.enter_context(writers.kitti_results(kitti, overwrite, source)))
        if picture:
            sinks.append(stack.enter_context(writers.pictures(picture, overwrite, source)))

        with starting_up():
            from msgrid_ros import Detector  # last, so that a mistake is reported without waiting

            detector = Detector(weights, device, engine, scores, up=up, ego_box=ego_box)
        failed = _run(detector, source, sinks)
    for path in outputs:
        say(f"Wrote {path}")
    if failed:
        raise MsgridError(f"{failed} of {source.count} clouds got no answer; the others are done")


def _run(detector: "Detector", source: "Source", sinks: "list[Writer]") -> int:
    """Pass every frame's answer to the writers, and return how many frames had none."""
    from msgrid_ros.cli.terminal import progress, say
    from msgrid_ros.io.frames import Transform

    failed = objects = 0
    with progress("Detecting", source.count) as step:
        for event in source.read(any(sink.transform for sink in sinks)):
            if isinstance(event, Transform):
                for write in (sink.transform for sink in sinks if sink.transform):
                    write(event)
                continue
            try:
                points = event.points()
                found = detector(points)
            except MsgridError as error:
                if source.count == 1:
                    raise
                failed += 1
                say(f"error: {error}")
                for report in (sink.failure for sink in sinks if sink.failure):
                    report(event, error)
            else:
                objects += len(found)
                if found.usable_points < len(points) / 100:
                    say(
                        f"warning: {event.name} is nearly empty: {found.usable_points:,} of its "
                        f"{len(points):,} points are valid and within 80 m. Are they in metres?"
                    )
                for sink in sinks:
                    sink.answer(event, points, found)
            step()
        if failed == source.count:
            raise MsgridError(f"none of the {failed} clouds got an answer")
    if source.count > 1:
        topic = f" on {source.topic}" if source.topic else ""
        say(f"Found {objects:,} objects in {source.count - failed:,} clouds{topic}")
    return failed
