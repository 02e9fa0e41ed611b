"""Choose the fastest arithmetic that is accurate on the run's own faces."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from curation.arrays import Floats, Pixels
from curation.errors import InputError
from curation.files import content_hash, fingerprint
from curation.models.cache import model_folder, newest_first, read_record, write_record
from curation.models.devices import embedding_device
from curation.models.embedder import Embedder, failures, open_backend
from curation.models.model import Model
from curation.models.runtime import Backend, Calibration, Precision, Runtime
from curation.progress import log
from curation.settings import EmbedSettings

__all__ = ["MOST_ERROR", "Runtime", "plan_runtime"]

MOST_ERROR = 0.02
"""In the similarity of a pair, at the 99th percentile."""
CALIBRATION_IMAGES = 24
CHECK_IMAGES = 64
FEWEST_CHECK_IMAGES = 16
FEWEST_IMAGES = 1000
FEWEST_MULTIPLICATIONS = 10**13
"""A job below either of these stays in float32: it would gain less than a minute of one core."""
MARGIN_PER_ERROR = 2.0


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
    exact = Runtime(device=embedding_device(model.format, settings.device))
    if settings.precision == "fp32":
        return exact
    backend = open_backend(model, exact.device, settings.cache_folder)
    if settings.precision not in ("auto", *backend.precisions):
        raise InputError(
            f"--precision {settings.precision} is not available for {model.name} on this "
            f"{'GPU' if exact.device == 'cuda' else 'CPU'}, which can run it in "
            f"{', '.join(['fp32', *backend.precisions])}. Choose one of those, or auto."
        )
    folder = model_folder(settings.cache_folder, model.fingerprint)
    kind = f"{fingerprint(backend.hardware)}.plan"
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
    trial = _Trial(model, backend, faces, _last_calibration(folder, kind))
    planned = trial.fastest() if settings.precision == "auto" else trial.best(settings.precision)
    write_record(record, planned)
    return planned


def measure_error(runtime: Runtime, exact: Floats, reduced: Floats) -> Runtime:
    """The runtime with its error and margin, from the same faces embedded both ways."""
    a, b = exact.astype(np.float64), reduced.astype(np.float64)
    moved = np.abs(a @ a.T - b @ b.T)[np.triu_indices(len(a), 1)]
    # Noise draws every similarity towards zero, which pairs of strangers cannot show.
    shrinkage = ((a - b) ** 2).sum(1).mean()
    if len(a) < FEWEST_CHECK_IMAGES:
        # Too few pairs to speak for others, so take the most that any pair of them can move.
        moved = np.append(moved, 0.0)
        shrinkage = 2 * np.linalg.norm(a - b, axis=1).max()
    p99 = np.quantile(moved, 0.99)
    margin = max(MARGIN_PER_ERROR * p99, moved.max()) + shrinkage
    figures = {"error_p99": p99, "error_max": moved.max(), "margin": margin}
    rounded = {name: math.ceil(value * 1e4) / 1e4 for name, value in figures.items()}
    return runtime.model_copy(update=rounded | {"checked_images": len(a)})


def _last_calibration(folder: Path, kind: str) -> Calibration | None:
    plans = (read_record(path, Runtime) for path in newest_first(folder, kind))
    good = (plan.calibration for plan in plans if plan and plan.error_p99 <= MOST_ERROR)
    return next((each for each in good if each and len(each.seen) == CALIBRATION_IMAGES), None)


@dataclass
class _Trial:
    model: Model
    backend: Backend
    faces: Pixels
    earlier: Calibration | None

    def __post_init__(self) -> None:
        if len(self.faces) >= CALIBRATION_IMAGES + FEWEST_CHECK_IMAGES:
            self.to_fit, self.to_check = np.split(self.faces, [CALIBRATION_IMAGES])
        else:  # None can be spared from the check, so calibrate on their mirror images.
            self.to_fit, self.to_check = self.faces[:, :, ::-1], self.faces

    def fastest(self) -> Runtime:
        for precision in self.backend.precisions:
            for runtime, overflowed in self._tries(precision):
                if runtime.error_p99 <= MOST_ERROR and not overflowed:
                    return runtime
        return Runtime(device=self.backend.device)

    def best(self, precision: Precision) -> Runtime:
        """The fastest form of a precision that passes the check, or else the most accurate."""
        tried = []
        for runtime, _ in self._tries(precision):
            if runtime.error_p99 <= MOST_ERROR:
                return runtime
            tried.append(runtime)
        if not tried:
            raise InputError(
                f"--precision {precision} cannot run {self.model.name}: it has no layer for that "
                "precision, or overflows it on every face. Use --precision auto."
            )
        runtime = min(tried, key=lambda each: each.error_p99)
        log.warning(
            f"In {precision}, similarities are off by {runtime.error_p99} at the 99th percentile. "
            f"--precision auto allows {MOST_ERROR}."
        )
        return runtime

    def _tries(self, precision: Precision) -> Iterator[tuple[Runtime, bool]]:
        """Each form of a precision, the fastest first, and whether any face overflowed it."""
        hashes = [content_hash(face.tobytes()) for face in self.to_check]
        for calibration in self._calibrations() if precision == "int8" else [None]:
            device = self.backend.device
            runtime = Runtime(device=device, precision=precision, calibration=calibration)
            exact = self._exact
            reduced = Embedder(self.model, self.backend.engine(runtime)).attempt(self.to_check)
            failed = failures(reduced)
            fair = ~failed
            if calibration and len(self.to_check) < len(self.faces):
                fair &= ~np.isin(hashes, calibration.seen)
            if fair.any():
                yield measure_error(runtime, exact[fair], reduced[fair]), bool(failed.any())

    def _calibrations(self) -> Iterator[Calibration]:
        if self.earlier:
            yield self.earlier
        fresh = self.backend.calibrate(self.to_fit)
        if fresh.grids:
            yield fresh
        # Then with the noisiest third of its layers left out.
        names = sorted(fresh.grids, key=lambda name: fresh.grids[name].noise)
        if quiet := {name: fresh.grids[name] for name in names[: len(names) * 2 // 3]}:
            yield fresh.model_copy(update={"grids": quiet})

    @cached_property
    def _exact(self) -> Floats:
        engine = self.backend.engine(Runtime(device=self.backend.device), keep=False)
        return Embedder(self.model, engine).embed(self.to_check)
