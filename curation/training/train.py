"""Train or fine-tune an IResNet on a run, alone or with real sets."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from curation.config.settings import EmbedSettings
from curation.config.training import TrainOptions
from curation.errors import InputError
from curation.files.atomic import private_folder
from curation.files.guard import Output
from curation.files.hashing import sha256
from curation.models import hub
from curation.models.iresnet import IResNet
from curation.models.loading.checkpoint import load_network, save_network
from curation.progress import log
from curation.runs.faces import Faces
from curation.runs.run import Run
from curation.training.gather import gather
from curation.training.hardware import is_leader, open_hardware, training_device
from curation.training.learner import new_network
from curation.training.loop import fit
from curation.training.resume import Snapshots

SNAPSHOT = "snapshot.pt"


def train(
    run: Run | str | Path,
    real: Sequence[str],
    options: TrainOptions,
    settings: EmbedSettings,
    out: str | Path,
) -> dict[str, Any]:
    """Train on a run's manifest, and write a checkpoint that `model` loads.

    The same call again resumes interrupted training. Under torchrun every process makes it.

    Args:
        run: The run, or its folder.
        real: Sets of real images with identities: the run's references by name, or paths.
        options: Without `scratch`, `settings.model` is fine-tuned.
        settings: The model, the device, the precision, and the loader's `workers`.
        out: The .safetensors file to write. It must not exist.
    """
    opened, out = Run.open(run), Path(out).expanduser().absolute()
    if out.exists():
        raise InputError(f"{out} exists, and is left alone. Delete it, or choose another --out.")
    device = training_device(settings.device)
    detector = settings.detector if "detector" in settings.model_fields_set else None
    originals = Faces(opened)
    originals.guard(Output("--out", out), real, model=settings.model, detector=detector)
    network, start = _first_network(options, settings)
    with _workshop(out) as folder:
        # Before the processes join, since those that wait for the crops would time out.
        faces = gather(originals, real, folder, detector, landmarks="occlusion" in options.augment)
        with open_hardware(device, settings.precision, settings.workers) as hardware:
            job = options.model_dump() | {
                "model": start,
                "images": faces.path.stem,
                "precision": hardware.precision,
                "processes": hardware.processes,
            }
            log.info(
                f"Training on {len(faces.labels):,} images on {device} in {hardware.precision}"
            )
            fitted = fit(network, faces, options, hardware, Snapshots(folder / SNAPSHOT, job))
        if is_leader():
            save_network(network, out)
    return {
        "checkpoint": str(out),
        "fine_tuned": None if options.scratch else settings.model,
        "images": len(faces.labels),
        "identities": int(faces.labels.max()) + 1,
        "device": device,
        "precision": hardware.precision,
        "processes": hardware.processes,
        **asdict(fitted),
        "options": options.model_dump(mode="json"),
    }


def _first_network(options: TrainOptions, settings: EmbedSettings) -> tuple[IResNet, str]:
    """The network to start from, and what names it."""
    if options.scratch:
        return new_network(options.scratch, options.seed), options.scratch
    path = hub.fetch(settings.model, option="--model")
    network = load_network(path, settings.channel_order, settings.scaling)
    return network, f"{sha256(path)} {network.architecture}"


@contextmanager
def _workshop(out: Path) -> Iterator[Path]:
    """A private folder beside `out`, which outlives a failure only if there is work to resume."""
    folder = out.with_name(f"{out.name}.unfinished")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        private_folder(folder)
    except OSError as error:
        raise InputError(
            f"Cannot write in {out.parent} ({error.strerror}). Choose another --out."
        ) from None
    try:
        yield folder
    finally:
        if is_leader() and (out.exists() or not (folder / SNAPSHOT).exists()):
            shutil.rmtree(folder, ignore_errors=True)
