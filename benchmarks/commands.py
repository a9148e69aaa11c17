"""The product as users run it, each time in a new process: the commands and the node."""

import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import numpy as np

from benchmarks import node as ros_node
from benchmarks.bench import Bench, memory_mb
from benchmarks.script import Rows, Tables
from msgrid_ros import MsgridError
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.model.weights import load

POLL_S = 0.01
OUTPUTS = {
    "--jsonl": "answers.jsonl",
    "--bag": "bag",
    "--kitti": "results",
    "--kitti-tracks": "tracks.txt",
    "--video": "review.mp4",
    "--picture": "pictures",
}


class Run(NamedTuple):
    seconds: float
    peak_mb: float


def node(bench: Bench) -> Tables:
    if bench.weights:
        raise MsgridError("the node is timed with the shipped weights only")
    scans, rows = bench.drive, {}
    cases = {
        "detections": (scans, 1, False),
        "every output": (scans, 1, True),
        "three sensors, every output": (scans, 3, True),
    }
    if bench.data:
        cases["16 beams, every output"] = (list(map(bench.thinned, scans)), 1, True)
    for name, (clouds, sensors, everything) in cases.items():
        times = ros_node.measure(ros_node.recording(clouds, sensors), everything)
        alone, first, last = map(np.median, (times.pipeline_ms, times.first_ms, times.last_ms))
        rows[name] = {
            "Pipeline alone, ms": alone,
            "to detections, ms": first,
            "to the last output, ms": last,
            "last / alone": f"{last / alone:.2f}",
            "ready, s": times.ready_s,
            "peak MB": times.peak_mb,
        }
    yield f"The node at 10 Hz, from publishing to receipt: medians of {len(scans)} scans", rows


def detect(bench: Bench) -> Tables:
    _ = bench.detector  # fills the kernel cache
    rows = _rows({"msgrid --help": _run(["--help"])})
    with TemporaryDirectory() as folder:
        sources = [_drive(bench, Path(folder), count) for count in (1, len(bench.drive))]
        for option, name in OUTPUTS.items():
            rows[f"detect {option}"] = row = {}
            for source, count in sources:
                line = [source, option, Path(folder, f"{count}-{name}"), *_detector_options(bench)]
                seconds, row["peak MB"] = _run(["detect", *line])
                row[f"{count} scans, s"] = seconds
    yield "Commands, from start to exit", rows


def label(bench: Bench) -> Tables:
    runs = {}
    with TemporaryDirectory() as folder:
        for source, count in (_drive(bench, Path(folder), n) for n in (5, len(bench.drive))):
            line = ["label", source, Path(folder, f"labels-{count}"), *_detector_options(bench)]
            runs[f"{count} scans"] = _run(line)
    yield "msgrid label, from start to exit", _rows(runs)


def _drive(bench: Bench, folder: Path, count: int) -> tuple[Path, int]:
    """The first scans of the drive, as a KITTI tracking sequence without labels."""
    scans = folder / f"drive-{count}/velodyne/0000"
    scans.mkdir(parents=True)
    for number, points in enumerate(bench.drive[:count]):
        points.tofile(scans / f"{number:06}.bin")
    calibration = bench.folder("tracking/training/calib") / "0000.txt"
    (scans.parents[1] / "calib").mkdir()
    shutil.copy(calibration, scans.parents[1] / "calib")
    return scans, count


def train(bench: Bench) -> Tables:
    rows = {}
    for split in dict.fromkeys((bench.split("train_subset", "train"), "train")):
        with TemporaryDirectory() as folder:
            source, out = ("--data", bench.kitti, "--split", split), Path(folder, "run")
            run = _run(
                ["train", *source, "--steps", 20 * bench.rounds, "--device", "cpu", "--out", out]
            )
            record = load(out / "weights.safetensors").training
        timed = record["scenes"] * (1 - 1 / record["steps"])  # the run's clock leaves out step one
        rows[f"{record['sources'][0]['frames']} frames"] = {
            "scenes a second": timed / record["seconds"],
            "before and after, s": run.seconds - record["seconds"],
            "peak MB": run.peak_mb,
        }
    yield "msgrid train: the default model from scratch, building the scenes included", rows


def evaluate(bench: Bench) -> Tables:
    cases = {"detecting": (bench.split("val_subset", "val"), _detector_options(bench))}
    if bench.data and (results := bench.data / "results/frustum_pointnet").is_dir():
        cases["from result files"] = "val", ["--results", results]
    runs = {}
    for name, (split, options) in cases.items():
        line = ["evaluate", "--json", "--data", bench.kitti, "--split", split, *options]
        _run(line)  # compiles
        runs[f"{len(list_frames(bench.kitti, split))} frames, {name}"] = _run(line)
    yield "msgrid evaluate, from start to exit", _rows(runs)


def _detector_options(bench: Bench) -> list[object]:
    return ["--device", "cpu", *(["--weights", bench.weights] if bench.weights else [])]


def _rows(runs: dict[str, Run]) -> Rows:
    return {name: {"seconds": run.seconds, "peak MB": run.peak_mb} for name, run in runs.items()}


def _run(arguments: Sequence[object]) -> Run:
    """Memory is watched as the command runs: its `rusage` would include this process's peak."""
    command = [sys.executable, "-m", "msgrid_ros", *map(str, arguments)]
    start, peak = time.perf_counter(), 0.0
    with (
        TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as process,
    ):
        while process.poll() is None:
            peak = memory_mb("VmHWM", process.pid) or peak
            time.sleep(POLL_S)
        if process.returncode:
            errors.seek(0)
            raise MsgridError(f"msgrid {arguments[0]} failed: {errors.read().strip()}")
    return Run(time.perf_counter() - start, peak)
