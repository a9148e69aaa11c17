"""A run's folder: who may write there, and the checkpoint from which it resumes."""

import fcntl
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.atomic import atomic_output
from msgrid_training.optimiser import State

FORMAT_VERSION = 1
CHECKPOINT, LATEST, WEIGHTS = "checkpoint.safetensors", "latest.safetensors", "weights.safetensors"
_LOCK = "run.lock"


class Progress(NamedTuple):
    steps: int = 0
    seconds: float = 0.0
    """Spent on steps, over all invocations."""
    done: float = 0.0
    """The share of the run."""


class Checkpoint(NamedTuple):
    progress: Progress
    state: State


class RunFolder:
    """`recipe` holds all that decides the result. A checkpoint of another recipe is refused."""

    def __init__(self, path: Path, recipe: Mapping[str, Any]) -> None:
        self.path, self.recipe = path, json.loads(json.dumps(recipe))

    def read(self) -> Checkpoint | None:
        """The checkpoint, or None if the run may start afresh here."""
        if (self.path / CHECKPOINT).exists():
            return self._read_checkpoint(self.path / CHECKPOINT)
        names = sorted(entry.name for entry in self.path.iterdir()) if self.path.exists() else []
        if names and (_LOCK not in names or WEIGHTS in names or LATEST in names):
            raise MsgridError(
                f"{self.path} holds {names[-1]} and no checkpoint to resume: name a new folder"
            )
        return None

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Keep other runs out, and clear away what a killed one left half written."""
        self.read()
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / _LOCK).open("a") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise MsgridError(f"another run is training in {self.path}") from None
            for name in (CHECKPOINT, LATEST, WEIGHTS):
                for leftover in self.path.glob(f".{name}.*.partial"):
                    shutil.rmtree(leftover)
            yield

    def write(self, checkpoint: Checkpoint) -> None:
        metadata = {
            "checkpoint_version": str(FORMAT_VERSION),
            "recipe": json.dumps(self.recipe),
            "progress": json.dumps(checkpoint.progress._asdict()),
        }
        tensors = {name: tensor.cpu() for name, tensor in checkpoint.state._asdict().items()}
        with atomic_output(self.path / CHECKPOINT, overwrite=True) as path:
            path.write_bytes(safetensors.torch.save(tensors, metadata))

    def write_weights(self, contents: bytes, final: bool) -> Path:
        target = self.path / (WEIGHTS if final else LATEST)
        with atomic_output(target, overwrite=not final) as path:
            path.write_bytes(contents)
        if final:
            (self.path / LATEST).unlink(missing_ok=True)
        return target

    def _read_checkpoint(self, path: Path) -> Checkpoint:
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                version = int(metadata["checkpoint_version"])
                if version > FORMAT_VERSION:
                    raise MsgridError(
                        f"{path} has format version {version}, newer than this release's "
                        f"{FORMAT_VERSION}; upgrade msgrid_ros"
                    )
                recipe, progress = json.loads(metadata["recipe"]), json.loads(metadata["progress"])
                state = State(*(file.get_tensor(name) for name in State._fields))
                checkpoint = Checkpoint(Progress(**progress), state)
        except MsgridError:
            raise
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
            raise MsgridError(f"{path}: damaged, or not a msgrid checkpoint: {error}") from None
        if changes := list(differences(recipe, self.recipe)):
            raise MsgridError(
                f"{self.path} holds another run: {'; '.join(changes[:3])}. "
                "Repeat its command to resume it; for another run, or to fine-tune its weights "
                "with --weights, name a new folder"
            )
        return checkpoint


def differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """A phrase for each value that differs between two nested dictionaries."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        yield f"{name} was {json.dumps(old)} and is now {json.dumps(new)}"
