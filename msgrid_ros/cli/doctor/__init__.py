"""`msgrid doctor`: what works, what does not, and what to change."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from msgrid_ros.cli import options


def doctor(
    source: Annotated[
        str | None, Argument(help="A scan file, folder or bag, or the name of a live topic.")
    ] = None,
    topic: Annotated[
        str | None, Option(help="The topic in the bag; without a bag, a live topic.")
    ] = None,
    live: Annotated[bool, Option("--live", help="Find the live cloud topic, and listen.")] = False,
    seconds: Annotated[float, Option(min=0.5, max=600, help="How long to listen.")] = 3.0,
    split: options.Split = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    up: options.Up = None,
    height: options.Height = None,
    ego_box: options.EgoBox = None,
    ego_box_frame: options.EgoBoxFrame = "",
    base_frame: options.BaseFrame = "base_link",
    clearance: options.Clearance = None,
) -> None:
    """Check the installation, and a file or live topic, and say what to change."""
    from msgrid_ros import Detector, MsgridError
    from msgrid_ros.checks import ego_box_frame as named_frame
    from msgrid_ros.cli.doctor import checks, specimens
    from msgrid_ros.cli.doctor.report import Report

    if source and not topic and re.fullmatch(r"/[\w/]+", source) and not Path(source).exists():
        source, topic = None, source
    if source and live:
        raise MsgridError(f"--live listens to a topic, and {source} is not one")
    report = Report()
    detector = specimen = None
    with report.section("Installation"):
        checks.installation(report)
    with report.section("Detector"):
        detector = Detector(
            weights,
            device,
            engine,
            up=up,
            height=height,
            ego_box=ego_box,
            ego_box_frame=named_frame(ego_box_frame, base_frame),
            clearance=clearance,
        )
        checks.detector(report, detector, weights)
    if source or topic or live:
        with report.section("Clouds"):
            if source:
                specimen = specimens.from_files(report, Path(source), topic, split, base_frame)
            else:
                specimen = specimens.from_topic(report, topic, seconds, base_frame)
            checks.cloud(report, specimen)
    if detector and specimen:
        with report.section("Scene"):
            checks.scene(report, detector, specimen, ego_box is not None)
    report.conclude()
    raise Exit(1 if report.failed else 0)
