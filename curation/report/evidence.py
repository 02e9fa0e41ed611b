"""What the report shows that a run's files do not hold. `pipeline.evidence` gathers it."""

from collections.abc import Callable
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
    selected: Nearest
    nearest_copies: pl.DataFrame | None = None
    """Each selected image's nearest reference image. None where that search is too large."""
    chance: float | None = None
    """The similarity to a real person that few strangers reach. None without a reference."""
    copies: Callable[[list[str], float], set[str]] = lambda hashes, limit: set()
    """Of some content hashes, those that are over a limit against any reference image."""
