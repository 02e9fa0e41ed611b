"""Try reduced precisions against float32 on a sample of faces."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from curation.arrays import Floats, Pixels
from curation.files.hashing import content_hash
from curation.models.backends.engine import Backend, StreamPool, usable
from curation.models.model import Model
from curation.models.precision.accuracy import (
    FEWEST_CHECK_IMAGES,
    MOST_ERROR,
    PASS_MARK,
    measure_error,
)
from curation.models.runtime import Int8Calibration, Precision, Runtime, UnsupportedPrecisionError
from curation.progress import log

CALIBRATION_IMAGES = 24
CHECK_IMAGES = 64


@dataclass
class PrecisionTrial:
    model: Model
    backend: Backend
    faces: Pixels
    earlier: Int8Calibration | None

    def __post_init__(self) -> None:
        if len(self.faces) >= CALIBRATION_IMAGES + FEWEST_CHECK_IMAGES:
            self.to_fit, self.to_check = np.split(self.faces, [CALIBRATION_IMAGES])
        else:  # None can be spared from the check, so calibrate on their mirror images.
            self.to_fit, self.to_check = self.faces[:, :, ::-1], self.faces

    def fastest(self) -> Runtime:
        only_full_int8 = self.backend.has_winograd()
        for precision in self.backend.precisions:
            if only_full_int8 and precision != "int8":
                continue
            with suppress(UnsupportedPrecisionError):
                for runtime, overflowed in self._tries(precision, partly=not only_full_int8):
                    if runtime.error_p99 <= PASS_MARK and not overflowed:
                        return runtime
        return Runtime(device=self.backend.device)

    def best(self, precision: Precision) -> Runtime:
        """The fastest form of a precision that passes the check, or else the most accurate."""
        tried = []
        for runtime, _ in self._tries(precision, partly=True):
            if runtime.error_p99 <= PASS_MARK:
                return runtime
            tried.append(runtime)
        if not tried:
            raise UnsupportedPrecisionError(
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

    def _tries(self, precision: Precision, partly: bool) -> Iterator[tuple[Runtime, bool]]:
        """Each form of a precision, the fastest first, and whether any face overflowed it."""
        hashes = [content_hash(face.tobytes()) for face in self.to_check]
        pending = self._exact
        for calibration in self._calibrations(partly) if precision == "int8" else [None]:
            device = self.backend.device
            runtime = Runtime(device=device, precision=precision, calibration=calibration)
            reduced = StreamPool(self.backend.engine(runtime)).run(self.to_check)
            exact = pending.result()
            fair = usable(reduced) & usable(exact)
            overflowed = not fair.all()
            if reused := calibration is not None and calibration is self.earlier:
                fair &= ~np.isin(hashes, calibration.seen)
            if fair.sum() >= (FEWEST_CHECK_IMAGES if reused else 1):
                yield measure_error(runtime, exact[fair], reduced[fair]), overflowed

    def _calibrations(self, partly: bool) -> Iterator[Int8Calibration]:
        if self.earlier:
            yield self.earlier
        fresh = self.backend.calibrate(self.to_fit)
        if fresh.grids:
            yield fresh
        # Then with the noisiest third of its layers left out.
        names = sorted(fresh.grids, key=lambda name: fresh.grids[name].noise)
        if partly and (quiet := {name: fresh.grids[name] for name in names[: len(names) * 2 // 3]}):
            yield fresh.model_copy(update={"grids": quiet})

    @cached_property
    def _exact(self) -> Future[Floats]:
        """In the background, since calibration mostly compiles, which takes only one core."""
        load = self.backend.engine_for_few
        return ThreadPoolExecutor(1).submit(lambda: StreamPool(load()).run(self.to_check))
