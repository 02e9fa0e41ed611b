"""`curate train`."""

import logging
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from curation.cli.console import show
from curation.cli.options import Json, LocateFlags, given
from curation.config.training import TrainOptions
from curation.progress import log

TrainFlags = Annotated[
    TrainOptions | None, Parameter(name="*", group="Training", consume_multiple=True)
]


def train(
    run: str,
    /,
    *,
    out: str,
    real: tuple[str, ...] = (),
    model: str | None = None,
    channel_order: Literal["auto", "rgb", "bgr"] = "auto",
    scaling: Literal["auto", "signed", "unit", "raw"] = "auto",
    detector: str | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    workers: int | None = None,
    locate: LocateFlags = (),
    json: Json = False,
    options: TrainFlags = None,
) -> None:
    """Train an IResNet on a run, or fine-tune one. The same command resumes it.

    Args:
        run: The run's folder.
        out: The .safetensors checkpoint to write.
        real: A real set to add: one of the run's references by name, or a path. Repeatable.
        model: The checkpoint or named model to fine-tune. Without it, ir50 is trained from scratch.
        channel_order: The channel order that the model expects. auto recognises it from the file.
        scaling: The pixel range that the model expects.
        detector: Where the run's detector is now, if it has moved.
        device: cuda fails unless CUDA is really active.
        precision: auto is mixed precision on a GPU, and on a CPU that has bf16.
        workers: Processes that prepare batches. Default: none on a CPU, up to 16 for a GPU.
    """
    from curation import api
    from curation.training.hardware import is_leader

    flags = {
        "model": model,
        "channel_order": channel_order,
        "scaling": scaling,
        "detector": detector,
        "device": device,
        "precision": precision,
        "workers": workers,
    }
    settings: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    if not is_leader():
        log.setLevel(logging.ERROR)
    result = api.train(run, out, real, locate, **settings, **given(options))
    what = (
        f"Fine-tuned {model}" if model else f"Trained {result['options']['scratch']} from scratch"
    )
    text = (
        "{what} on {images:,} images of {identities:,} identities, for {steps:,} steps.\n"
        "The loss went from {first_loss:.2f} to {last_loss:.2f}. "
        "{loader_share:.0%} of the time went on waiting for images.\nWrote {checkpoint}"
    )
    if is_leader():
        show(text.format(what=what, **result), result, json)
