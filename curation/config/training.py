"""How a network is trained. Light to import: the CLI and the catalog both embed it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from curation.config.settings import Strict

Augmentation = Literal["flip", "crop", "colour", "occlusion"]
Loss = Literal["arcface", "cosface", "adaface"]
Size = Literal["thin", "ir18", "ir34", "ir50", "ir100"]

PUBLISHED_MARGINS = {"arcface": 0.5, "cosface": 0.35, "adaface": 0.4}


class TrainOptions(Strict):
    """How an IResNet is trained or fine-tuned."""

    scratch: Size | None = None
    """Train a new network of this size, instead of fine-tuning `model`."""
    loss: Loss = "arcface"
    """The margin loss."""
    margin: float | None = Field(default=None, ge=0, le=1)
    """The loss's margin. Default: 0.5 for arcface, 0.35 for cosface, 0.4 for adaface."""
    logit_scale: float = Field(default=64, gt=0, le=256)
    """What cosines are multiplied by before the softmax."""
    augment: tuple[Augmentation, ...] = ("flip",)
    """Any of flip, crop, colour and occlusion."""
    freeze: bool = False
    """Fine-tune only the class head and the lowest convolution."""
    epochs: int | None = Field(default=None, ge=1, le=10_000)
    """Passes over the images. Default: 30 from scratch, 5 to fine-tune."""
    steps: int | None = Field(default=None, ge=1, le=100_000_000)
    """Train for this many batches, instead of a number of epochs."""
    batch_size: int = Field(default=128, ge=2, le=65_536)
    """Images in a step, for each process."""
    rate: float | None = Field(default=None, gt=0, le=10)
    """The network's peak learning rate. Default: 0.1 from scratch, 1e-5 to fine-tune."""
    head_rate: float | None = Field(default=None, gt=0, le=10)
    """The class head's peak learning rate. Default: 0.1 from scratch, 1e-3 to fine-tune."""
    weight_decay: float = Field(default=5e-4, ge=0, le=1)
    """SGD's weight decay."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Decides the first weights, the order of the images and their augmentation."""

    @property
    def loss_margin(self) -> float:
        return PUBLISHED_MARGINS[self.loss] if self.margin is None else self.margin

    @property
    def rates(self) -> tuple[float, float]:
        """The peak learning rates of the network and of the head."""
        network, head = (0.1, 0.1) if self.scratch else (1e-5, 1e-3)
        return self.rate or network, self.head_rate or head

    def total_steps(self, images: int, processes: int = 1) -> int:
        epochs = self.epochs or (30 if self.scratch else 5)
        return self.steps or -(-epochs * images // (self.batch_size * processes))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.freeze and self.scratch:
            raise ValueError("freeze is for fine-tuning. Name a model, and do not set scratch.")
        if self.steps and self.epochs:
            raise ValueError("steps and epochs both set the length of training. Give only one.")
        return self
