"""What a run hands on to one that extends it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from curation.decisions.decision import COLUMNS, Decision
from curation.errors import InputError
from curation.files.hashing import content_hash
from curation.runs.run import Run
from curation.runs.schema import EXTENDED

_IDENTITY = ["source", "identity"]
_HANDED_ON = ("selected", "held_out", "copy_of_reference")


@dataclass(frozen=True)
class Extension:
    run_id: str
    """Of the run that is extended."""
    selection: pl.DataFrame
    """The rows of extended.parquet: its selected and held-out images, and the copies it found."""

    @classmethod
    def of(cls, run: Run) -> Self:
        overruled = pl.col("overruled").is_not_null()
        identities = run.identities.select(*_IDENTITY, "label", identity_overruled=overruled)
        images = run.images.filter(pl.col("reason").is_in(_HANDED_ON)).select(
            *_IDENTITY,
            "key",
            "content_hash",
            "reason",
            image_overruled=overruled & pl.col("decision").eq_missing("keep"),
        )
        selection = images.join(identities, on=_IDENTITY).sort("source", "key")
        return cls(run.record["run_id"], selection.collect())

    @classmethod
    def stored_in(cls, run: Run) -> Self | None:
        """What a run was itself handed."""
        if extended := run.record.get("extends"):
            return cls(extended["run_id"], run.table(EXTENDED).collect())
        return None

    @cached_property
    def fingerprint(self) -> str:
        return content_hash(self.selection.hash_rows().to_numpy().tobytes())

    def require_shared_images(self, sources: Mapping[str, pl.DataFrame]) -> None:
        """Otherwise a renamed source would silently get new labels."""
        for [name], rows in self.selection.partition_by("source", as_dict=True).items():
            if name in sources and rows.join(sources[name], on=["key", "content_hash"]).height:
                return
        raise InputError(
            f"--extend names a run of {', '.join(self.selection['source'].unique().sort())}, and "
            f"none of its images is in {', '.join(sources)}. Give the sources the names that they "
            "had in it, or leave --extend out."
        )


def decisions_of(run: Run) -> list[Decision]:
    """Their lines are their rows in the run's table."""
    rows = run.decisions.select(COLUMNS).collect().iter_rows(named=True)
    return [Decision(**row, line=line) for line, row in enumerate(rows, 1)]
