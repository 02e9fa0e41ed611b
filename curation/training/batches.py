"""Batches as a pure function of the step, so that training can resume at any step."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol, Self

import numpy as np
import torch
from torch.utils.data import Dataset

from curation.arrays import Floats, Ints, Pixels
from curation.config.training import TrainOptions
from curation.training.augment import augment

EXAMPLES_A_CLASS = 8


class TrainingFaces(Protocol):
    """Labelled crops to train on. Picklable, since loader processes get a copy."""

    @property
    def labels(self) -> Ints:
        """Each image's class, from 0 without gaps."""

    @property
    def landmarks(self) -> Floats | None:
        """Where occlusions are fitted, (images, 5, 2). None is the template."""

    def read(self, rows: Ints) -> Pixels: ...


@dataclass(frozen=True)
class FacesInMemory:
    pixels: Pixels
    labels: Ints
    landmarks: Floats | None = None

    def read(self, rows: Ints) -> Pixels:
        return self.pixels[rows]


@dataclass(frozen=True)
class Batches(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """One process's batch for each step, cut from an endless run of shuffled epochs."""

    faces: TrainingFaces
    options: TrainOptions
    rank: int = 0
    processes: int = 1

    def rows(self, step: int) -> Ints:
        size, images = self.options.batch_size, len(self.faces.labels)
        epochs, places = np.divmod(
            (step * self.processes + self.rank) * size + np.arange(size), images
        )
        return np.concatenate(
            [
                _shuffled(self.options.seed, epoch, images)[places[epochs == epoch]]
                for epoch in np.unique(epochs).tolist()
            ]
        )

    def __getitem__(self, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self.rows(step)
        rng = np.random.default_rng([self.options.seed, step, self.rank, 1])
        landmarks = None if self.faces.landmarks is None else self.faces.landmarks[rows]
        pixels = augment(self.faces.read(rows), self.options.augment, rng, landmarks)
        return torch.from_numpy(pixels), torch.from_numpy(self.faces.labels[rows])


@dataclass(frozen=True)
class Examples(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Batches that hold a few unchanged images of every class."""

    faces: TrainingFaces
    chunks: list[Ints]

    @classmethod
    def of(cls, faces: TrainingFaces, batch_size: int) -> Self:
        order = np.argsort(faces.labels, kind="stable")
        labels = faces.labels[order]
        rows = order[np.arange(len(order)) - np.searchsorted(labels, labels) < EXAMPLES_A_CLASS]
        return cls(faces, np.split(rows, range(batch_size, len(rows), batch_size)))

    def __getitem__(self, number: int) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self.chunks[number]
        return torch.from_numpy(self.faces.read(rows)), torch.from_numpy(self.faces.labels[rows])


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, images: int) -> Ints:
    return np.random.default_rng([seed, epoch]).permutation(images)
