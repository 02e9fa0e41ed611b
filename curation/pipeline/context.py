"""What a step may use besides the pool and the verdicts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from curation.config.recipe import Job
from curation.config.settings import Settings
from curation.datasets.inputs import Inputs
from curation.datasets.workers import Workers
from curation.decisions.extension import Extension
from curation.files.hashing import fingerprint
from curation.labels import Labeller
from curation.models.devices import resolve_device
from curation.pipeline.overlap_check import OverlapCheck
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Verdicts
from curation.runs.record import RefineRecord
from curation.store.memo import Memo


@dataclass(frozen=True)
class Context:
    job: Job
    inputs: Inputs
    workers: Workers
    own_id: str = ""
    """Names all that decides the result, but for the run that is extended."""
    supplied: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Each identity's labels, as far as they were given."""
    labellers: Mapping[str, Labeller] = field(default_factory=dict)
    """By attribute."""
    decisions: pl.DataFrame = field(default_factory=pl.DataFrame)
    """As `resolve` gives them."""
    extension: Extension | None = None
    checks: Sequence[OverlapCheck] = ()
    """One for each model that has embedded the references, the latest first."""
    refined: RefineRecord | None = None

    @property
    def run_id(self) -> str:
        return self.id_after(self.extension.fingerprint if self.extension else None)

    def id_after(self, selection: str | None) -> str:
        """The run's id if it extended the selection of this fingerprint."""
        return fingerprint(self.own_id, selection) if selection else self.own_id

    @property
    def settings(self) -> Settings:
        return self.job.settings

    @property
    def margin(self) -> float:
        """What comes off the overlap thresholds, for tables whose precision cannot be improved."""
        return max((each.margin for each in self.inputs.all if not each.originals), default=0)

    @property
    def identity_threshold(self) -> float:
        return self.settings.identity_threshold

    @property
    def device(self) -> str:
        return resolve_device(self.settings.local_device)

    @property
    def memo(self) -> Memo:
        return Memo(self.settings.cache_folder)

    def with_settings(self, settings: Settings) -> Self:
        """For other thresholds. What was searched is kept."""
        job = self.job.model_copy(update={"settings": settings})
        return replace(self, job=job, checks=[replace(c, settings=settings) for c in self.checks])


Step = Callable[[Pool, Verdicts, Context], Verdicts]
"""It may change the verdicts that it is given, which are its own copy."""
Steps = Mapping[str, Step]
