"""`msgrid convert`: a recording as a ROS 2 bag."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from msgrid_ros.cli import options
from msgrid_ros.io import USUAL_RATE_HZ


def convert(
    source: Annotated[
        Path, Argument(help="A KITTI raw drive, tracking sequence or object folder; or any scans.")
    ],
    bag: Annotated[Path, Argument(help="The bag folder to create.")],
    split: options.Split = None,
    topic: options.Topic = None,
    rate: options.Rate = USUAL_RATE_HZ,
    mcap: options.Mcap = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn KITTI data or scans into a ROS 2 bag, with their times, transforms and labels."""
    from msgrid_ros.cli.terminal import check_apart, progress, say
    from msgrid_ros.io.bag_types import bag_type
    from msgrid_ros.io.bag_writer import create_bag
    from msgrid_ros.io.frames import Transform
    from msgrid_ros.io.messages import header_message
    from msgrid_ros.io.sources import open_source
    from msgrid_ros.outputs import TRUTH_OUTPUTS

    check_apart([source, split], [bag])
    recording = open_source(source, topic, split, rate)
    with (
        create_bag(bag, overwrite, mcap) as writer,
        progress("Converting", recording.count) as step,
    ):
        for event in recording.events():
            if isinstance(event, Transform):
                writer.write_transform(event)
                continue
            writer.write_cloud(event)
            if event.truth:
                truth = event.truth()
                header = header_message(bag_type, event.stamp, event.frame_id)
                for name, (kind, serialise) in TRUTH_OUTPUTS.items():
                    writer.write(name, event.time, serialise(header, truth), kind)
            step()
    say(
        f"Wrote {bag}: {recording.count} clouds in {recording.frame_id}; {', '.join(writer.topics)}"
    )
