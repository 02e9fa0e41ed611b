"""The exceptions that `verify` allows: a run's waivers, as far as its decisions back them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from curation.runs.reasons import Reason


@dataclass(frozen=True)
class Exceptions:
    """Identities and images are named `source: name`."""

    partners: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Who was declared to be another person than whom."""
    identities: set[str] = field(default_factory=set)
    """Each may be near one real person."""
    images: dict[str, str] = field(default_factory=dict)
    """Each may be near one real person, with its identity's name."""
    heirs: dict[str, str] = field(default_factory=dict)
    """Each may be near the centre of the real person whom its identity may be near."""

    @classmethod
    def of(cls, waivers: pl.DataFrame, decisions: pl.DataFrame) -> Self:
        kept = decisions.filter(action="keep").select(
            "source", pl.coalesce("key", "identity"), pl.col("key").is_null().alias("whole"), "note"
        )
        asked = {(f"{source}: {name}", whole) for source, name, whole, _ in kept.rows()}
        noted = {(f"{source}: {name}", whole) for source, name, whole, note in kept.rows() if note}
        found = cls()
        for row in waivers.iter_rows(named=True):
            identity, image = (f"{row['source']}: {row[name]}" for name in ("identity", "key"))
            if Reason.named(row["reason"]).against == "sources":
                if (identity, True) in asked:
                    other = f"{row['matched_source']}: {row['matched_identity']}"
                    found.partners[identity].add(other)
                    found.partners[other].add(identity)
            elif row["key"] and (image, False) in noted:
                found.images[image] = identity
            elif row["key"] and (identity, True) in noted:
                found.heirs[image] = identity
            elif (identity, True) in noted:
                found.identities.add(identity)
        return found

    def account(self, name: str, *, whole: bool, copy: bool) -> tuple[str, bool] | None:
        """Whose waiver covers an overlap of this identity or image, and if that is an identity."""
        if name in (self.identities if whole else self.images):
            return name, whole
        if not whole and not copy and self.heirs.get(name) in self.identities:
            return self.heirs[name], True
        return None

    def too_wide(self, people: dict[tuple[str, bool], set[str]]) -> Iterator[str]:
        """`people` are the real ones near each waived identity (True) and image (False)."""
        for (name, whole), near in sorted(people.items()):
            identity = None if whole else self.images[name]
            shared = people.get((identity or "", True), set())
            if len(near | shared) > 1 + (identity in self.identities):
                yield f"{name} is near more real people than the one who was waived."


def describe(waiver: dict[str, object]) -> str:
    name = f"{waiver['source']}: {waiver['key'] or waiver['identity']}"
    match = f"{waiver['matched_source']}: {waiver['matched_identity'] or 'a real person'}"
    return f"{name} at {waiver['score']:.4f} against {match} ({waiver['reason']})"
