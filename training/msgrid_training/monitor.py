"""What a run shows of itself: a progress bar or plain lines, and TensorBoard curves."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from time import monotonic

import torch
from rich import progress as bars
from rich.console import Console
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from msgrid_ros.errors import MsgridError
from msgrid_training.checkpoints import Progress

_WINDOW_STEPS = 20
_LINE_PERIOD_S = 10.0
_NORM = "gradient_norm"


class Monitor(ExitStack):
    """Losses stay on the device until a window of steps is full. Without a folder it is silent."""

    def __init__(
        self, folder: Path | None, start: Progress, scenes_a_step: int, label: str
    ) -> None:
        super().__init__()
        self._scenes_a_step, self._since, self._printed = scenes_a_step, start, -_LINE_PERIOD_S
        self._label = label
        self._window: list[Mapping[str, Tensor]] = []
        self._screen = Console(stderr=True, quiet=not folder, markup=False, highlight=False)
        self._bar = bars.Progress(
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
            "{task.description}",
            console=self._screen,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("compiling kernels", total=1, completed=start.done)  # type: ignore[arg-type]
        if folder and self._screen.is_terminal:
            self.enter_context(self._bar)
        # Curves that a killed run drew past its checkpoint are dropped.
        self._curves = folder and self.enter_context(
            SummaryWriter(str(folder / "tensorboard"), purge_step=start.steps + 1, flush_secs=30)
        )

    def say(self, text: str) -> None:
        self._screen.print(self._label + text, soft_wrap=True, emoji=False)

    def plot(self, values: Mapping[str, float], step: int) -> None:
        if self._curves:
            for name, value in values.items():
                self._curves.add_scalar(name, value, step)

    def record(
        self, now: Progress, losses: Mapping[str, Tensor], norm: Tensor, rate: float
    ) -> None:
        self._window.append({_NORM: norm} | {name: x.detach() for name, x in losses.items()})
        if self._screen.is_terminal:
            self._bar.update(self._task, completed=now.done)
        slow = now.seconds - self._since.seconds > _LINE_PERIOD_S and len(self._window) > 1
        if len(self._window) == _WINDOW_STEPS or now.steps == 1 or now.done >= 1 or slow:
            self._report(now, rate)

    def _report(self, now: Progress, rate: float) -> None:
        steps, means = len(self._window), {}
        for name in {name: None for step in self._window for name in step}:
            values = torch.stack(
                [step[name].float() for step in self._window if name in step]
            ).cpu()
            means[name] = float(values[values.isfinite()].mean())
            if name == _NORM:
                skipped = int((~values.isfinite()).sum())
        if skipped == _WINDOW_STEPS:
            raise MsgridError(
                f"no gradient was finite in the {steps} steps up to {now.steps}: "
                "lower optimiser.rate, or set run.precision=float32"
            )
        seconds = now.seconds - self._since.seconds
        speed = steps * self._scenes_a_step / seconds if seconds else 0.0
        norm, total = means.pop(_NORM), sum(means.values())
        run = {"rate": rate, "scenes_per_second": speed, _NORM: norm, "skipped_steps": skipped}
        self.plot({f"run/{name}": value for name, value in run.items()}, now.steps)
        self.plot({f"loss/{name}": x for name, x in {"total": total, **means}.items()}, now.steps)
        self._window, self._since = [], now

        summary = f"step {now.steps}, loss {total:.3f}, {speed:.1f} scenes/s"
        self._bar.update(self._task, description=summary)
        if skipped:
            self.say(f"step {now.steps}: skipped {skipped} whose gradient was not finite")
        due = monotonic() - self._printed > _LINE_PERIOD_S or now.done >= 1
        if due and not self._screen.is_terminal:
            terms = " ".join(f"{name} {value:.3f}" for name, value in means.items())
            self.say(f"{now.done:4.0%} {now.seconds:.0f} s, {summary}, norm {norm:.1f} | {terms}")
            self._printed = monotonic()
