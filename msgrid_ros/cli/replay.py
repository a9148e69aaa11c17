"""`msgrid replay`"""

from pathlib import Path
from typing import Annotated

import typer

from msgrid_ros.cli.options import Rate, Split, Topic
from msgrid_ros.errors import MsgridError
from msgrid_ros.io import USUAL_RATE_HZ


def replay(
    ctx: typer.Context,
    path: Annotated[Path, typer.Argument(help="A bag, a KITTI drive, or a folder of scans.")],
    to: Annotated[
        str, typer.Option(help="The topic to publish on. Several topics keep their names.")
    ] = "points",
    topic: Topic = None,
    split: Split = None,
    rate: Rate = USUAL_RATE_HZ,
    speed: Annotated[float, typer.Option(help="How many times faster than recorded.")] = 1.0,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end.")] = False,
    clock: Annotated[bool, typer.Option("--clock", help="Publish /clock too.")] = False,
    wait: Annotated[bool, typer.Option(help="Start only once someone subscribes.")] = True,
) -> None:
    """Publish a recording's clouds and transforms to ROS 2, at their own rate."""
    from msgrid_ros.io.sources import open_source
    from msgrid_ros.ros.available import require_ros

    if ctx.args and ctx.args[0] != "--ros-args":
        raise MsgridError(f"{ctx.args[0]}: no such option, and ROS arguments follow --ros-args")
    if not 0 < speed < float("inf"):
        raise MsgridError(f"--speed must be a positive number, not {speed}")
    try:
        source = open_source(path, topic, split, rate)
    except MsgridError as error:
        try:  # a bag with several cloud topics may have the one to publish on
            source = open_source(path, topic or to, split, rate)
        except MsgridError:
            raise error from None
    require_ros()
    from msgrid_ros.ros.replay import Player
    from msgrid_ros.ros.session import ros_session

    with ros_session(ctx.args) as session:
        names = list({name.lstrip("/"): name for name in topic or ()}.values())
        Player(session, names if names[1:] else [to], clock).run(source, speed, loop, wait)
