"""A torch Dataset that reads a run's images from its sources, with no export."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from curation.arrays import Pixels
from curation.outputs.training_set import TrainingSet
from curation.runs.run import Run


def signed_tensor(pixels: Pixels) -> torch.Tensor:
    """What IResNets take: channels first, RGB, from -1 to 1."""
    return torch.from_numpy(pixels.transpose(2, 0, 1).astype(np.float32, order="C") / 127.5 - 1)


class RunDataset(Dataset[tuple[Any, int]]):
    """(image, label) for each row of a run's manifest, aligned as the run aligned it.

    Args:
        run: A run, or its folder.
        real: A real set to append: the name of one of the run's references, or a path.
        transform: Takes a 112x112x3 uint8 RGB array.
    """

    def __init__(
        self,
        run: Run | str | Path,
        real: str | None = None,
        transform: Callable[[Pixels], Any] = signed_tensor,
    ) -> None:
        self.faces = TrainingSet.open(run, real)
        self.transform = transform
        self.num_classes = self.faces.classes

    def __len__(self) -> int:
        return len(self.faces)

    def __getitem__(self, row: int) -> tuple[Any, int]:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[tuple[Any, int]]:
        """A DataLoader calls this, so that each container is opened once a batch."""
        batch = np.asarray(rows, np.int64)
        images = map(self.transform, self.faces.read(batch))
        return list(zip(images, self.faces.labels[batch].tolist(), strict=True))
