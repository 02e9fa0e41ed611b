"""Choose the fastest arithmetic that is accurate on the run's own faces."""

from collections.abc import Callable
from pathlib import Path

from curation.arrays import Pixels
from curation.config.settings import EmbedSettings
from curation.files.hashing import fingerprint
from curation.models.backends.choice import embedding_device, gpu_problem, open_backend
from curation.models.cache import cache_key, model_folder, newest_first, read_record, write_record
from curation.models.devices import cores, refuse_idle_gpu
from curation.models.model import Model
from curation.models.precision.accuracy import PASS_MARK
from curation.models.precision.trial import CALIBRATION_IMAGES, CHECK_IMAGES, PrecisionTrial
from curation.models.runtime import Int8Calibration, Runtime, UnsupportedPrecisionError
from curation.progress import log

FEWEST_IMAGES = 1000
FEWEST_MULTIPLICATIONS = 10**13
"""A job below either of these stays in float32: it would gain little more than the trial costs."""
LONG_JOB = 3 * 10**13
"""Multiplications for each core: three to five minutes of it."""


def plan_runtime(
    model: Model,
    settings: EmbedSettings,
    *,
    sample: Callable[[int], Pixels],
    sample_id: str,
    to_embed: int,
) -> Runtime:
    """Settle the device and the precision. A resumed job gets the answer that it began with.

    Args:
        sample: Gives up to n of the run's faces, always the same ones in the same order.
        sample_id: Names those faces.
        to_embed: How many images are still to be embedded.
    """
    if to_embed * model.multiplications > LONG_JOB * cores():
        refuse_idle_gpu(settings.device, lambda: gpu_problem(model.format))
    exact = Runtime(device=embedding_device(model.format, settings.device))
    if settings.precision == "fp32":
        return exact
    backend = open_backend(model, exact.device, settings.cache_folder)
    if settings.precision not in ("auto", *backend.precisions):
        raise UnsupportedPrecisionError(
            f"--precision {settings.precision} is not available for {model.name} on this "
            f"{'GPU' if exact.device == 'cuda' else 'CPU'}, which can run it in "
            f"{', '.join(['fp32', *backend.precisions])}. Choose one of those, or auto."
        )
    folder = model_folder(settings.cache_folder, model.fingerprint)
    kind = f"{cache_key(backend.hardware)}.plan"
    record = folder / f"{fingerprint(sample_id, settings.precision)}.{kind}"
    if planned := read_record(record, Runtime):
        return planned
    # Skipping is not recorded, so that it never binds a larger job.
    repays = (
        to_embed >= FEWEST_IMAGES and to_embed * model.multiplications >= FEWEST_MULTIPLICATIONS
    )
    if settings.precision == "auto" and not (repays and backend.precisions):
        return exact
    faces = sample(CALIBRATION_IMAGES + CHECK_IMAGES)
    if not len(faces):
        return exact
    log.info(f"Checking reduced precision against float32 on {len(faces)} of the run's faces")
    trial = PrecisionTrial(model, backend, faces, _last_calibration(folder, kind))
    planned = trial.fastest() if settings.precision == "auto" else trial.best(settings.precision)
    write_record(record, planned)
    return planned


def _last_calibration(folder: Path, kind: str) -> Int8Calibration | None:
    plans = (read_record(path, Runtime) for path in newest_first(folder, kind))
    good = (plan.calibration for plan in plans if plan and plan.error_p99 <= PASS_MARK)
    return next((each for each in good if each and len(each.seen) == CALIBRATION_IMAGES), None)
