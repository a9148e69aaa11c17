"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from msgrid_ros.errors import MsgridError

_DETECTOR = "Detector"
_FRAMES = "Frames, from the input's transforms"

Weights = Annotated[
    Path | None,
    Option(help="A weights file, instead of the shipped one.", rich_help_panel=_DETECTOR),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.", rich_help_panel=_DETECTOR)]
Engine = Annotated[str, Option(help="The kernels to run on.", rich_help_panel=_DETECTOR)]
MinScore = Annotated[
    str | None,
    Option(
        help="The lowest score reported: 0.4, or car=0.5,pedestrian=0.3.", rich_help_panel=_DETECTOR
    ),
]
Up = Annotated[
    tuple[float, float, float] | None,
    Option(metavar="X Y Z", help="Fix the up direction.", rich_help_panel=_DETECTOR),
]
Height = Annotated[
    float | None,
    Option(
        help="Fix the height of the cloud's origin above the ground.", rich_help_panel=_DETECTOR
    ),
]
EgoBoxFrame = Annotated[
    str,
    Option(help="base_link, if --ego-box is not in the cloud's frame.", rich_help_panel=_DETECTOR),
]
EgoBox = Annotated[
    tuple[float, float, float, float, float, float] | None,
    Option(
        metavar="X Y Z X Y Z",
        help="Ignore the points between these lowest and highest corners.",
        rich_help_panel=_DETECTOR,
    ),
]
Clearance = Annotated[
    float | None,
    Option(
        help="Metres up to which things are obstacles. Default: 2, or just over the sensor.",
        rich_help_panel=_DETECTOR,
    ),
]

TargetFrame = Annotated[
    str, Option(help="The frame of the table, JSON and bag.", rich_help_panel=_FRAMES)
]
OdomFrame = Annotated[
    str, Option(help="The odometry's fixed frame, if not odom or world.", rich_help_panel=_FRAMES)
]
BaseFrame = Annotated[str, Option(help="The vehicle's frame.", rich_help_panel=_FRAMES)]

Topic = Annotated[
    list[str] | None, Option(help="A bag's cloud topic, if it has several. May be repeated.")
]
Split = Annotated[
    str | None, Option(help="A list in KITTI's ImageSets, or a tracking sequence's number.")
]
Rate = Annotated[float, Option(help="Scans a second, for files that have no times.")]
Mcap = Annotated[bool, Option("--mcap", help="Store the bag as MCAP instead of SQLite.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]


def parse_min_score(text: str | None) -> float | dict[str, float] | None:
    if text is None:
        return None
    try:
        if "=" not in text:
            return float(text)
        pairs = (item.split("=") for item in text.split(","))
        return {name.strip(): float(score) for name, score in pairs}
    except ValueError:
        raise MsgridError(f"--min-score {text!r} is not like 0.4 or car=0.5,cyclist=0.3") from None
