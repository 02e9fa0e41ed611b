"""What the report shows that a run's files do not hold. The publish step gathers it."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from curation.arrays import Floats


@dataclass(frozen=True)
class Nearest:
    """Some identities, each with the most similar other one of a set."""

    pairs: pl.DataFrame
    """`source`, `identity`, `matched_source`, `matched_identity` and `score`."""
    among: int

    @property
    def sampled(self) -> bool:
        return 0 < self.pairs.height < self.among


@dataclass(frozen=True)
class Evidence:
    measures: dict[str, dict[str, Any]]
    """By dataset name. These go into run.json too."""
    strangers: dict[str, Floats]
    """By source: a sample of its images against the centres of its other identities."""
    before_separation: Nearest
    after_separation: Nearest
    chance: float | None = None
    """The similarity to a real person that few strangers reach. None without a reference."""
