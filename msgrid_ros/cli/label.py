"""`msgrid label`: scans of a recording with pre-labels, ready for a labelling tool."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from msgrid_ros.cli import options
from msgrid_ros.errors import MsgridError
from msgrid_ros.io import USUAL_RATE_HZ

if TYPE_CHECKING:
    from msgrid_ros.moments import Moment
    from msgrid_ros.pipeline import Answer

HELD_OUT = 0.2
"""The share of the scans, at the recording's end, that is listed for validation."""


def label(
    source: Annotated[Path, Argument(metavar="INPUT", help="A bag, a folder of scans or a scan.")],
    folder: Annotated[Path, Argument(help="The folder to create. It is never replaced.")],
    scans: Annotated[int, Option(min=1, help="How many to pick, spread over the way driven.")] = 50,
    form: Annotated[
        str, Option("--format", help="sustech, labelcloud, cvat, datumaro or msgrid.")
    ] = "sustech",
    topic: options.Topic = None,
    split: options.Split = None,
    rate: options.Rate = USUAL_RATE_HZ,
    odom_frame: options.OdomFrame = "",
    base_frame: options.BaseFrame = "base_link",
    weights: options.Weights = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    min_score: options.MinScore = None,
    up: options.Up = None,
    height: options.Height = None,
    ego_box: options.EgoBox = None,
    ego_box_frame: options.EgoBoxFrame = "",
) -> None:
    """Pick scans from a recording, and write them with pre-labels for a labelling tool."""
    from msgrid_ros.cli.answering import Answering, Writer
    from msgrid_ros.cli.terminal import check_apart, say, starting_up
    from msgrid_ros.io.atomic import atomic_output, is_taken
    from msgrid_ros.io.frames import NS_PER_S
    from msgrid_ros.io.labelling import FORMATS, write_folder
    from msgrid_ros.io.sources import open_source
    from msgrid_ros.moments import Rig

    if form.lower() not in FORMATS:
        raise MsgridError(f"--format has no {form!r}: choose from {', '.join(FORMATS)}")
    if is_taken(folder.resolve()):
        raise MsgridError(f"{folder} exists, and labels are never replaced: name a new folder")
    check_apart([source, split, weights], [folder])
    scores = options.parse_min_score(min_score)
    recording = open_source(source, topic, split, rate)
    names, counts = list[str](), Counter[str]()
    with (
        atomic_output(folder, holds=[""]) as new,
        TemporaryDirectory(dir=new.parent) as spool,
    ):
        with starting_up():
            from msgrid_ros import Detector, Pipeline, checks
            from msgrid_ros.prelabels import WEAK, Collector

            detector = Detector(
                weights,
                device,
                engine,
                scores,
                up=up,
                height=height,
                ego_box=ego_box,
                ego_box_frame=checks.ego_box_frame(ego_box_frame, base_frame),
            )
        collector = Collector(scans, detector.min_score, Path(spool))
        detector.min_score = {name: WEAK * least for name, least in detector.min_score.items()}

        def collect(moment: "Moment", answer: "Answer") -> None:
            collector.add(moment.frame.name, moment.points, moment.frame.stamp / NS_PER_S, answer)

        def counted() -> Iterator[Any]:
            for name, points, objects in collector.scans():
                names.append(name)
                counts.update(objects.labels.tolist())
                yield name, points, objects

        rig = Rig("", "", odom_frame, base_frame, merging=len(recording.topics) > 1)
        done = Answering(Pipeline(detector), rig, recording, [Writer(collect)])
        done.run()
        write_folder(new, form.lower(), counted(), detector.classes)
        _write_splits(new, names)
    boxes = ", ".join(f"{name} {count:,}" for name, count in counts.most_common()) or "none"
    say(f"Wrote {folder}: {len(names):,} scans from {collector.distance_m:,.0f} m of driving")
    say(f"Pre-labels: {boxes}. A model made them, so check every scan before you train")
    if done.failed:
        raise MsgridError(f"{done.failed} of {recording.count} clouds got no answer and are unused")


def _write_splits(folder: Path, names: list[str]) -> None:
    """Neighbouring scans are alike, so the held-out ones are one piece of the way."""
    if held := int(HELD_OUT * len(names)):
        (folder / "ImageSets").mkdir()
        for split, listed in ("train", names[:-held]), ("val", names[-held:]):
            text = "".join(f"{name}\n" for name in listed)
            (folder / f"ImageSets/{split}.txt").write_text(text, encoding="utf-8")
