"""The one training loop: the demo's model, `curate train` and the benchmark all use it."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor, distributed
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from curation.config.training import TrainOptions
from curation.errors import CurationError, InputError
from curation.models.iresnet import IResNet
from curation.progress import log, track
from curation.training.batches import Batches, Examples, TrainingFaces
from curation.training.hardware import Hardware
from curation.training.learner import Classifier, Learner
from curation.training.losses import MarginHead
from curation.training.resume import Snapshots

STEPS_BETWEEN_CHECKS = 20
DIRECTION_LENGTH = 0.2
"""About the length that published heads start from, which their learning rates assume."""


@dataclass(frozen=True)
class Fitted:
    steps: int
    resumed_at: int
    first_loss: float
    last_loss: float
    """Means over the first and the last fiftieth of the steps."""
    loader_share: float
    """The share of the time spent waiting for batches."""


def fit(
    network: IResNet,
    faces: TrainingFaces,
    options: TrainOptions,
    hardware: Hardware,
    snapshots: Snapshots | None = None,
) -> Fitted:
    """Train `network` in place. On a CPU, the result does not depend on interruptions."""
    classes = int(faces.labels.max(initial=-1)) + 1
    if classes < 2:
        raise InputError(f"Training needs two identities or more, and there are {classes}.")
    steps = options.total_steps(len(faces.labels), hardware.processes)
    learner = _learner(network, classes, options, steps, hardware)
    losses = snapshots.restore(learner) if snapshots else []
    if start := len(losses):
        log.info(f"Resuming at step {start:,} of {steps:,}.")
    elif not options.scratch:
        _aim_head(learner, faces, hardware)

    batches = Batches(faces, options, hardware.rank, hardware.processes)
    images_a_step = options.batch_size * hardware.processes
    recent, waited = [], 0.0
    began = ready = time.monotonic()
    with track("train", (steps - start) * images_a_step) as advance:
        for step, batch in enumerate(_load(batches, range(start, steps), hardware), start):
            waited += time.monotonic() - ready
            recent.append(learner.step(step, *batch))
            due = snapshots is not None and hardware.rank == 0 and snapshots.due()
            if due or len(recent) == STEPS_BETWEEN_CHECKS or step + 1 == steps:
                losses += _checked(recent, step + 1)
                recent = []
            if snapshots and due:
                snapshots.save(learner, losses)
            advance(images_a_step)
            ready = time.monotonic()
    network.load_state_dict(learner.classifier.network.state_dict())
    network.eval()
    span = -(-steps // 50)
    first, last = fmean(losses[:span]), fmean(losses[-span:])
    return Fitted(steps, start, first, last, waited / max(ready - began, 1e-9))


def _learner(
    network: IResNet, classes: int, options: TrainOptions, steps: int, hardware: Hardware
) -> Learner:
    generator = torch.Generator().manual_seed(options.seed)
    noise = torch.randn(classes, network.architecture.width, generator=generator)
    directions = DIRECTION_LENGTH * functional.normalize(noise)
    head = MarginHead(directions, options.loss, options.loss_margin, options.logit_scale)
    return Learner(Classifier(network, head, hardware.device), options, steps, hardware.half)


@torch.no_grad()
def _aim_head(learner: Learner, faces: TrainingFaces, hardware: Hardware) -> None:
    """Start each class at its centre. A random head would first undo what the model knows."""
    classifier, examples = learner.classifier, Examples.of(faces, learner.options.batch_size)
    own = range(hardware.rank, len(examples.chunks), hardware.processes)
    sums = torch.zeros_like(classifier.head.directions)
    was_training = classifier.network.training
    classifier.network.eval()
    with track("class centres", len(own), "batches") as advance:
        for pixels, labels in _load(examples, own, hardware):
            with learner.autocast():
                features = functional.normalize(classifier.embed(pixels.to(hardware.device)))
            sums.index_add_(0, labels.to(hardware.device), features.float())
            advance(1)
    classifier.network.train(was_training)
    if hardware.processes > 1:
        distributed.all_reduce(sums)
    classifier.head.directions.copy_(DIRECTION_LENGTH * functional.normalize(sums))


def _load(batches: Dataset, numbers: Iterable[int], hardware: Hardware) -> Iterator[list[Tensor]]:
    yield from DataLoader(
        batches,
        batch_size=None,
        sampler=numbers,
        num_workers=hardware.loaders,
        pin_memory=hardware.device.type == "cuda",
    )


def _checked(recent: list[Tensor], step: int) -> list[float]:
    """Reading a loss waits for the device, so it is not done at every step."""
    losses = torch.stack(recent).tolist()
    if not math.isfinite(sum(losses)):
        raise CurationError(
            f"Training diverged by step {step:,}: the loss is not finite. "
            "Lower the rate, or set precision to fp32."
        )
    return losses
