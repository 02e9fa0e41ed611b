"""Choose the fastest arithmetic that is accurate on the run's own faces."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from curation.arrays import Floats, Pixels
from curation.config.settings import EmbedSettings
from curation.files.hashing import content_hash, fingerprint
from curation.models.accuracy import FEWEST_CHECK_IMAGES, MOST_ERROR, PASS_MARK, measure_error
from curation.models.cache import model_folder, newest_first, read_record, write_record
from curation.models.devices import embedding_device
from curation.models.embedder import open_backend, usable
from curation.models.lanes import Lanes
from curation.models.model import Model
from curation.models.runtime import Backend, Calibration, Precision, Runtime, UnsupportedError
from curation.progress import log

CALIBRATION_IMAGES = 24
CHECK_IMAGES = 64
FEWEST_IMAGES = 1000
FEWEST_MULTIPLICATIONS = 10**13
"""A job below either of these stays in float32: it would gain less than a minute of one core."""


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
        raise UnsupportedError(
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


def _last_calibration(folder: Path, kind: str) -> Calibration | None:
    plans = (read_record(path, Runtime) for path in newest_first(folder, kind))
    good = (plan.calibration for plan in plans if plan and plan.error_p99 <= PASS_MARK)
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
            with suppress(UnsupportedError):
                for runtime, overflowed in self._tries(precision):
                    if runtime.error_p99 <= PASS_MARK and not overflowed:
                        return runtime
        return Runtime(device=self.backend.device)

    def best(self, precision: Precision) -> Runtime:
        """The fastest form of a precision that passes the check, or else the most accurate."""
        tried = []
        for runtime, _ in self._tries(precision):
            if runtime.error_p99 <= PASS_MARK:
                return runtime
            tried.append(runtime)
        if not tried:
            raise UnsupportedError(
                f"--precision {precision} cannot run {self.model.name}: it has no layer for that "
                "precision, or gives NaN or zero for every face. Use --precision auto."
            )
        runtime = min(tried, key=lambda each: each.error_p99)
        if runtime.error_p99 > MOST_ERROR:
            log.warning(
                f"In {precision}, similarities are off by {runtime.error_p99} at the 99th "
                f"percentile. --precision auto would keep that within {MOST_ERROR}."
            )
        return runtime

    def _tries(self, precision: Precision) -> Iterator[tuple[Runtime, bool]]:
        """Each form of a precision, the fastest first, and whether any face overflowed it."""
        hashes = [content_hash(face.tobytes()) for face in self.to_check]
        pending = self._exact
        for calibration in self._calibrations() if precision == "int8" else [None]:
            device = self.backend.device
            runtime = Runtime(device=device, precision=precision, calibration=calibration)
            exact = pending.result()
            reduced = Lanes(self.backend.engine(runtime)).run(self.to_check)
            fair = usable(reduced) & usable(exact)
            overflowed = not fair.all()
            if reused := calibration is not None and calibration is self.earlier:
                fair &= ~np.isin(hashes, calibration.seen)
            if fair.sum() >= (FEWEST_CHECK_IMAGES if reused else 1):
                yield measure_error(runtime, exact[fair], reduced[fair]), overflowed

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
    def _exact(self) -> Future[Floats]:
        """In the background, since calibration mostly compiles, which takes only one core."""
        lanes = Lanes(self.backend.engine(Runtime(device=self.backend.device)))
        return ThreadPoolExecutor(1).submit(lanes.run, self.to_check)
