"""Snapshots of unfinished training."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import torch

from curation.errors import InputError
from curation.files.atomic import replacing
from curation.training.learner import Learner


@dataclass
class Snapshots:
    """One file, readable by its owner alone: the head holds the centres of any real people."""

    path: Path
    job: dict[str, object]
    """What decides the result. A snapshot of another job is never continued."""
    seconds_between: float = 5
    time_share: float = 0.02
    """Snapshots are spaced out until writing them takes only this share of the time."""
    _pause: float = 0
    _saved: float = field(default_factory=time.monotonic)

    def restore(self, learner: Learner) -> list[float]:
        """Load the snapshot, if there is one. Returns the loss of each step done."""
        if not self.path.exists():
            return []
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
            job = dict(state["job"])
        except Exception as error:  # Zip, pickle and torch each raise their own types.
            raise InputError(f"{self.path} is damaged. Delete it to start again.") from error
        if changed := [name for name, value in self.job.items() if job.get(name) != value]:
            raise InputError(
                f"{self.path} holds unfinished training that differs in: {', '.join(changed)}. "
                "Repeat the earlier command to resume it, or delete the file to start again."
            )
        learner.load_state_dict(state)
        return state["losses"]

    def due(self) -> bool:
        return time.monotonic() - self._saved >= max(self.seconds_between, self._pause)

    def save(self, learner: Learner, losses: list[float]) -> None:
        began = time.monotonic()
        with replacing(self.path) as scratch:
            torch.save({**learner.state_dict(), "job": self.job, "losses": losses}, scratch)
        self._saved = time.monotonic()
        self._pause = (self._saved - began) / self.time_share
