"""What `msgrid train` does: from names and paths to settings, frames and a run."""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import torch

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.kitti_layout import Frame
from msgrid_ros.model import weights
from msgrid_ros.typed import parse
from msgrid_training import machine
from msgrid_training.checkpoints import WEIGHTS
from msgrid_training.data.dataset import Scenes
from msgrid_training.settings import Layer, Settings, merge
from msgrid_training.sources import Source, check_held_out, own_classes
from msgrid_training.trainer import Options, run_folder, train


class Job(NamedTuple):
    settings: Settings
    frames: list[Frame]
    options: Options


def plan(sources: Sequence[Source], chosen: Layer, start: Path | None, options: Options) -> Job:
    """Settings come from the weights at `start`, then a user's own labels, then `chosen`."""
    frames = [frame for source in sources for frame in source.frames]
    check_held_out(options.validation, frames)
    described: dict[str, object] = {"sources": [source.describe() for source in sources]}
    parent, inherited = None, Settings().model
    if start:
        parent, history = weights.load(start)
        inherited = parent.settings
        digest = hashlib.sha256(start.expanduser().read_bytes()).hexdigest()
        described["fine_tuned_from"] = {"sha256": digest, "sources": history.get("sources")}
    kitti = inherited.classes if any(frame.calibration for frame in frames) else ()
    classes = list(dict.fromkeys([*kitti, *own_classes(frames)])) or inherited.classes
    # Thresholds were chosen for the old weights, so they are not inherited.
    model = {**(asdict(inherited) if parent else {}), "classes": classes, "min_scores": ()}
    settings = parse(Settings, merge({"model": model}, chosen))
    return Job(settings, frames, replace(options, initial=parent, sources=described))


def run(job: Job, out: Path, device: str) -> None:
    settings, frames, options = job
    fabric = machine.connect(device)
    checkpoint = run_folder(out, settings, options, fabric).read()
    finished = checkpoint and checkpoint.progress.done >= 1 and (out / WEIGHTS).exists()
    if fabric.broadcast(bool(finished)):
        fabric.print(
            f"Nothing is left to train in {out}. To fine-tune its weights, add "
            f"--weights {shlex.quote(str(out / WEIGHTS))} and name a new --out."
        )
        return
    fabric.print(
        f"Reading {len(frames):,} frames for {', '.join(settings.model.classes)}", flush=True
    )
    scenes = Scenes(frames, settings.model, settings.data, settings.run.seed)
    fabric.print(f"Training on {scenes.epoch:,} scans, on {fabric.device}", flush=True)
    try:
        path = train(scenes, settings, out, options, fabric)
    except torch.cuda.OutOfMemoryError:
        batch = machine.settle(settings, fabric.device).run.batch
        raise MsgridError(
            f"the GPU ran out of memory with {batch} scenes a step: lower --batch"
        ) from None
    if path.name == WEIGHTS:
        fabric.print(f"Finished. The weights are {path}")
    else:
        fabric.print(f"Stopped; the same command resumes. The weights so far are {path}")
