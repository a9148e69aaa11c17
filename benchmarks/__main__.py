"""Every CPU speed figure, from one run: `python -m benchmarks --data FOLDER`."""

import platform
from pathlib import Path
from typing import Annotated

import torch
import typer
from llvmlite.binding import get_host_cpu_name

from benchmarks import commands, detector, kernels, load, obstacles, pillars, reading, road, script
from benchmarks.bench import Bench
from msgrid_ros import MsgridError
from msgrid_ros.cli.options import Weights

SECTIONS = {
    "detector": detector.against_baseline,
    "peer": pillars.against_pillars,
    "stages": detector.stages,
    "scaling": detector.scaling,
    "merged": detector.merged_views,
    "kernels": kernels.rates,
    "backbone": kernels.backbone,
    "road": road.mask,
    "obstacles": obstacles.share,
    "load": load.latency,
    "reading": reading.formats,
    "node": commands.node,
    "detect": commands.detect,
    "label": commands.label,
    "train": commands.train,
    "evaluate": commands.evaluate,
}


def main(
    data: Annotated[
        Path | None, typer.Option(help="Holds kitti/. Without it, the synthetic street is used.")
    ] = None,
    only: Annotated[str, typer.Option(help="Sections, with commas between.")] = ",".join(SECTIONS),
    weights: Weights = None,
    scans: Annotated[int, typer.Option(min=1, help="How many scans are timed.")] = 20,
    rounds: Annotated[int, typer.Option(min=1, help="How often each of them is.")] = 5,
) -> None:
    """Measure speed and memory on the CPU, with the threads that PyTorch is given."""
    chosen = script.choose(only, SECTIONS)
    bench = Bench(data, weights, scans, rounds)
    print(
        f"{platform.machine()} {get_host_cpu_name()}, threads: {torch.get_num_threads()}, "
        f"torch {torch.__version__}, {len(bench.whole)} {'KITTI' if data else 'synthetic'} scans\n"
    )
    for name in chosen:
        try:
            for title, rows in SECTIONS[name](bench):
                script.show(title, rows)
        except MsgridError as error:
            print(f"Not measured ({name}): {error}\n")


if __name__ == "__main__":
    script.run(main)
