"""Snapshots of unfinished training."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import torch

from curation.errors import InputError
from curation.files import replacing
from curation.training.learner import Learner


@dataclass
class Snapshots:
    """One file, readable by its owner alone: the head holds the centres of any real people."""

    path: Path
    job: dict[str, object]
    """What decides the result. A snapshot of another job is never continued."""
    seconds_between: float = 60
    _saved: float = field(default_factory=time.monotonic)

    def restore(self, learner: Learner) -> tuple[int, list[float]]:
        """Load the snapshot, if there is one. Returns the steps done and the losses so far."""
        if not self.path.exists():
            return 0, []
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
        return state["step"], state["losses"]

    def save_if_due(self, learner: Learner, step: int, losses: list[float]) -> None:
        if time.monotonic() - self._saved >= self.seconds_between:
            state = {**learner.state_dict(), "job": self.job, "step": step, "losses": losses}
            with replacing(self.path) as scratch:
                torch.save(state, scratch)
            self._saved = time.monotonic()
