"""The two kinds of optimiser, and how each one's rate and momentum move through a run."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from msgrid_ros.typed import Positive, Rule, UnderOne

Rate = Annotated[float, Rule(lambda rate: 0 < rate <= 1, "above 0 and at most 1")]


@dataclass(frozen=True)
class _Common:
    rate: Rate = 0.004
    """At its peak."""
    warm_up: UnderOne = 0.02
    """The share of the run over which the rate rises."""
    weight_decay: UnderOne = 0.05
    beta2: UnderOne = 0.99
    clip: Positive = 10.0
    """The largest norm of the whole gradient."""


@dataclass(frozen=True)
class MuonSettings(_Common):
    """Muon on hidden matrices, which alone decay, and Adam on the rest. The rate falls linearly."""

    kind: Literal["muon"] = "muon"

    def at(self, done: float) -> tuple[float, float]:
        """The rate and Adam's β₁, when this share of the run is done."""
        if done < self.warm_up:
            return self.rate * (0.1 + 0.9 * done / self.warm_up), 0.9
        return self.rate * (1 - done) / (1 - self.warm_up), 0.9


@dataclass(frozen=True)
class OneCycleSettings(_Common):
    """The papers' recipe: AdamW on everything, with a cosine cycle of rate and momentum."""

    kind: Literal["one_cycle"] = "one_cycle"
    rate: Rate = 0.01
    warm_up: UnderOne = 0.4
    weight_decay: UnderOne = 0.01

    def at(self, done: float) -> tuple[float, float]:
        """The rate and Adam's β₁, when this share of the run is done."""
        if done < self.warm_up:
            floor, phase = 0.1, done / self.warm_up
        else:
            floor, phase = 1e-5, (1 - done) / (1 - self.warm_up)
        height = (1 - math.cos(math.pi * phase)) / 2
        return self.rate * (floor + (1 - floor) * height), 0.95 - 0.1 * height
