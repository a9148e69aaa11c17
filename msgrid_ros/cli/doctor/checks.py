"""The doctor's checks of the installation, the detector, a cloud and what it shows."""

import os
import platform
import shutil
import sys
import time
from collections import Counter
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from msgrid_ros import Detector, Mounting, MsgridError, Pipeline, __version__
from msgrid_ros.cli.doctor.carrier import carrier
from msgrid_ros.cli.doctor.report import Report
from msgrid_ros.cli.doctor.specimens import Specimen
from msgrid_ros.obstacles import usual_clearance
from msgrid_ros.ros.available import require_ros


def installation(report: Report) -> None:
    python = f"Python {platform.python_version()} on {platform.machine()}"
    report.note("msgrid", f"{__version__}, {python} ({sys.executable})")
    versions, missing = [], []
    for name in ("torch", "numpy", "numba", "scipy", "rosbags", "matplotlib"):
        try:
            versions.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            missing.append(name)
    advice = f"Install what is missing: pip install {' '.join(missing)}" if missing else None
    report.note("libraries", ", ".join(versions + [f"no {name}" for name in missing]), advice)
    try:
        require_ros()
        distro = os.environ.get("ROS_DISTRO", "found")
        report.note("ROS 2", f"{distro}, domain {os.environ.get('ROS_DOMAIN_ID') or 0}")
    except MsgridError as error:
        report.note("ROS 2", "not usable; files and bags work without it", f"For the node: {error}")
    if torch.cuda.is_available():
        names = map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
        report.note("GPU", ", ".join(names))
    elif shutil.which("nvidia-smi"):
        advice = "To use the GPU, install a torch built for the CUDA version that nvidia-smi shows."
        report.note("GPU", "an NVIDIA driver is installed, but torch cannot use it", advice)
    else:
        report.note("GPU", "none")


def detector(report: Report, detector: Detector, weights: Path | None) -> None:
    classes = ", ".join(f"{name} ≥ {score:g}" for name, score in detector.min_score.items())
    report.note("weights", f"{weights or 'shipped'}: {classes}")
    on_cpu = str(detector.device) == "cpu"
    threads = f", {torch.get_num_threads()} of {os.cpu_count()} threads" if on_cpu else ""
    report.note("device", f"{detector.device}{threads}")
    detector.warm_up()
    advice = detector.engine_warning or None
    if detector.engine == "plain" and not advice:
        advice = "Leave the engine at auto: the plain one is the slowest."
    report.note("engine", detector.engine, advice)


def cloud(report: Report, specimen: Specimen) -> None:
    points = specimen.points
    valid = points[np.isfinite(points[:, :3]).all(axis=1) & points[:, :3].any(axis=1)].astype(float)
    finding = f"{len(points):,}, of which {len(points) - len(valid):,} are NaN, infinite or zero"
    report.note("points", finding)
    if not len(valid):
        return
    middle, far = np.percentile(np.linalg.norm(valid[:, :3], axis=1), [50, 99])
    report.note("range", f"half within {middle:,.1f} m of the origin, 99% within {far:,.1f} m")
    intensity = valid[:, 3:][np.isfinite(valid[:, 3:])]
    finding = f"{intensity.min():g} to {intensity.max():g}" if intensity.size else "none"
    report.note("intensity", finding)


def scene(report: Report, detector: Detector, specimen: Specimen, has_ego_box: bool) -> None:
    pipeline, seconds, answers = Pipeline(detector), [], []
    known = {"to_base": specimen.to_base, "sensors": specimen.sensors}
    for turn in range(5):
        start = time.perf_counter()
        answers.append(pipeline(specimen.points, turn / 10, **known))
        seconds.append(time.perf_counter() - start)
    answer = answers[0]  # the others would count this one cloud as several that agree
    found, mounting = answer.detections, answer.detections.mounting
    for warning in answer.warnings:
        advice = "Check the sensor, and the driver's range and angle limits."
        report.note("answer", warning, f"{warning.capitalize()}. {advice}")
    _mounting(report, mounting)
    if mounting.measured:
        report.note("road", f"{found.road.sum() / max(found.usable_points, 1):.0%} of the points")
    if not has_ego_box:
        carrier(report, specimen.points, found)
    counts = Counter(found.labels.tolist()).most_common()
    report.note("objects", ", ".join(f"{label} {count}" for label, count in counts) or "none")
    clearance = detector.clearance or usual_clearance(mounting.sensor_height)
    report.note("obstacles", f"{len(found.obstacles)}, up to {clearance:.3g} m above the road")
    took = float(np.median(seconds))
    advice = (
        "The node will skip clouds, and answer the newest. To answer all, give it more cores or a "
        "GPU, or lower the sensor's rate."
    )
    slow = specimen.rate is not None and took * specimen.rate > 1
    report.note("speed", f"{1000 * took:.0f} ms a cloud", advice if slow else None)


def _mounting(report: Report, mounting: Mounting) -> None:
    up = " ".join(f"{axis:.3f}" for axis in mounting.up)
    height = f"the origin is {mounting.height:.2f} m above the ground"
    report.note("mounting", f"{height}, tilted {mounting.tilt_deg:.1f}° (up is {up})")
    place = ", ".join(f"{axis:.1f}" for axis in mounting.sensor)
    away = f"at ({place}), {mounting.sensor_height:.2f} m above the ground"
    report.note("sensor", away if any(mounting.sensor) else "at the origin")
    advice = "The ground is not seen. Give the unfiltered cloud, or set `height` (--height)."
    known = mounting.measured or "height setting" in mounting.basis
    report.note("levelling", f"by {mounting.basis}", None if known else advice)
