"""`msgrid detect`: objects in scans, bags and KITTI folders."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from msgrid_ros.cli import options
from msgrid_ros.errors import MsgridError


def _output(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Outputs, in any combination")


def detect(
    inputs: Annotated[
        list[Path],
        Argument(help="Scans (.bin, .pcd, .ply, .las, .npy), or one folder, bag or KITTI drive."),
    ],
    json: Annotated[bool, _output("Print one line of JSON for each scan.", "--json")] = False,
    jsonl: Annotated[Path | None, _output("Write those lines to a file.")] = None,
    bag: Annotated[Path | None, _output("Write a ROS 2 bag of the node's topics.")] = None,
    kitti: Annotated[Path | None, _output("Write a folder of KITTI result files.")] = None,
    kitti_tracks: Annotated[Path | None, _output("Write a KITTI tracking result file.")] = None,
    picture: Annotated[Path | None, _output("Draw NAME.png, or a folder of pictures.")] = None,
    video: Annotated[Path | None, _output("Draw the tracks into NAME.mp4.")] = None,
    topic: options.Topic = None,
    split: options.Split = None,
    rate: Annotated[
        float | None,
        Option(help="Scans a second. Without it, files with no times get no velocities."),
    ] = None,
    target_frame: options.TargetFrame = "",
    odom_frame: options.OdomFrame = "",
    base_frame: options.BaseFrame = "base_link",
    mcap: options.Mcap = False,
    overwrite: options.Overwrite = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    min_score: options.MinScore = None,
    up: options.Up = None,
    height: options.Height = None,
    ego_box: options.EgoBox = None,
    ego_box_frame: options.EgoBoxFrame = "",
    clearance: options.Clearance = None,
) -> None:
    """Find and track objects in scans or a bag. Print a table, or write the outputs below."""
    from msgrid_ros.cli import writers
    from msgrid_ros.cli.answering import Answering, Writer
    from msgrid_ros.cli.terminal import check_apart, say, starting_up
    from msgrid_ros.io import USUAL_RATE_HZ
    from msgrid_ros.io.sources import open_source
    from msgrid_ros.moments import Rig

    outputs = [path for path in (jsonl, bag, kitti, kitti_tracks, picture, video) if path]
    check_apart([*inputs, split, weights], outputs)
    scores = options.parse_min_score(min_score)
    source = open_source(inputs, topic, split, USUAL_RATE_HZ if rate is None else rate)
    with ExitStack() as stack:
        sinks = []
        if json:
            sinks.append(writers.json_lines(sys.stdout, "the standard output"))
        elif source.count == 1 or not outputs:
            sinks.append(Writer(writers.print_table))
        if jsonl:
            sinks.append(stack.enter_context(writers.json_file(jsonl, overwrite)))
        if bag:
            sinks.append(stack.enter_context(writers.bag(bag, overwrite, source, mcap)))
        if kitti:
            sinks.append(stack.enter_context(writers.kitti_results(kitti, overwrite, source)))
        if kitti_tracks:
            sinks.append(stack.enter_context(writers.kitti_tracks(kitti_tracks, overwrite, source)))
        if video:
            sinks.append(stack.enter_context(writers.video(video, overwrite, source)))
        if picture:
            sinks.append(stack.enter_context(writers.pictures(picture, overwrite, source)))

        with starting_up():
            # Last, so that a mistake is reported without waiting.
            from msgrid_ros import Detector, Pipeline, checks

            detector = Detector(
                weights,
                device,
                engine,
                scores,
                up=up,
                height=height,
                ego_box=ego_box,
                ego_box_frame=checks.ego_box_frame(ego_box_frame, base_frame),
                clearance=clearance,
            )
        rig = Rig(target_frame, "", odom_frame, base_frame, merging=len(source.topics) > 1)
        done = Answering(
            Pipeline(detector), rig, source, sinks, paced=source.timed or rate is not None
        )
        done.run()
    if source.count > 1:
        on_topics = f" on {', '.join(source.topics)}" if source.topics else ""
        say(f"Found {done.objects:,} objects in {done.answered:,} clouds{on_topics}")
    for path in outputs:
        say(f"Wrote {path}")
    if done.failed:
        raise MsgridError(
            f"{done.failed} of {source.count} clouds got no answer; the others are done"
        )
