"""Every CPU speed figure, from one run: `python -m benchmarks --data FOLDER`."""

import platform
import sys
from pathlib import Path
from typing import Annotated

import torch
import typer
from llvmlite.binding import get_host_cpu_name

from benchmarks import commands, detector, kernels, road
from benchmarks.bench import Bench
from msgrid_ros import MsgridError
from msgrid_ros.cli.options import Weights
from msgrid_training.evaluation.report import print_table

SECTIONS = {
    "detector": detector.against_baseline,
    "stages": detector.stages,
    "scaling": detector.scaling,
    "merged": detector.merged_views,
    "kernels": kernels.rates,
    "backbone": kernels.backbone,
    "road": road.mask,
    "node": commands.node,
    "detect": commands.detect,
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
    chosen = [name.strip() for name in only.split(",")]
    if unknown := [name for name in chosen if name not in SECTIONS]:
        raise MsgridError(f"no section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    bench = Bench(data, weights, scans, rounds)
    print(
        f"{platform.machine()} {get_host_cpu_name()}, threads: {torch.get_num_threads()}, "
        f"torch {torch.__version__}, {len(bench.whole)} {'KITTI' if data else 'synthetic'} scans\n"
    )
    for name in chosen:
        try:
            for title, rows in SECTIONS[name](bench):
                columns = list(dict.fromkeys(column for row in rows.values() for column in row))
                lines = [[key, *(row.get(c, "") for c in columns)] for key, row in rows.items()]
                print_table(title, ["", *columns], lines)
        except MsgridError as error:
            print(f"Not measured ({name}): {error}\n")


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    try:
        app()
    except MsgridError as error:
        sys.exit(f"error: {error}")
