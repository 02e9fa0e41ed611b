"""Find what each decision is about, in the sources as they are now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from curation.decisions.decision import (
    COLUMNS,
    Decision,
    Subject,
    merge_chain,
    refuse_contradictions,
)
from curation.errors import InputError

_SCHEMA = {**dict.fromkeys((*COLUMNS, "home", "outcome"), pl.String), "line": pl.Int64}

Found = tuple[Decision, str | None]
"""A row as the sources spell it, and the outcome that stops it, if any."""


def resolve(
    decisions: Sequence[Decision], sources: Mapping[str, pl.DataFrame], name: str
) -> pl.DataFrame:
    """A row for each distinct decision, in an order that the file's does not affect.

    Beside the file's columns are `line`, the `home` where a merge or move ends, and an `outcome`
    that is null unless the decision cannot be applied.

    Args:
        sources: Each source's `identity`, `key` and `content_hash`.
        name: What messages call the file.
    """
    if not decisions:
        return pl.DataFrame(schema=_SCHEMA)
    finder = _Finder(decisions, sources, name)
    found = [finder.identity(row) for row in decisions if not row.key]
    merges = {row.subject: row for row, stop in found if row.action == "merge" and not stop}
    found += [finder.image(row, merges) for row in decisions if row.key]
    refuse_contradictions([row for row, stop in found if not stop], name)
    rows = [
        row.cells | {"line": row.line, "home": merge_chain(row, merges)[-1].target, "outcome": stop}
        for row, stop in found
    ]
    table = pl.DataFrame(rows, _SCHEMA).sort(*COLUMNS, "line")
    return table.unique(COLUMNS, keep="first", maintain_order=True)


class _Finder:
    def __init__(
        self, decisions: Sequence[Decision], sources: Mapping[str, pl.DataFrame], name: str
    ) -> None:
        self.name = name
        self.identities = {
            source: set(each["identity"].unique()) for source, each in sources.items()
        }
        self.unpadded = {
            each.lstrip("0"): each for names in self.identities.values() for each in sorted(names)
        }
        keys = pl.Series([key for row in decisions for key in spellings(row)], dtype=pl.String)
        self.images = {
            (source, key): (identity, content)
            for source, items in sources.items()
            for key, identity, content in items.filter(pl.col("key").is_in(keys.implode()))
            .select("key", "identity", "content_hash")
            .iter_rows()
        }
        self.moved_to: dict[str | None, list[str | None]] = {}
        for row in decisions:
            self.moved_to.setdefault(row.key, []).extend([row.target] if row.target else [])

    def identity(self, row: Decision) -> Found:
        sources = [each for each in self._sources(row) if row.identity in self.identities[each]]
        return self._only(row, [replace(row, source=source) for source in sources])

    def image(self, row: Decision, merges: Mapping[Subject, Decision]) -> Found:
        matches = []
        for source in self._sources(row):
            for key in [key for key in spellings(row) if (source, key) in self.images][:1]:
                own, content = self.images[source, key]
                names = {own, *self.moved_to[row.key]}
                for start in [
                    merges[source, n, None] for n in names if (source, n, None) in merges
                ]:
                    names |= {step.target for step in merge_chain(start, merges)}
                if row.identity in names:
                    now = {"identity": own, "content_hash": content}
                    matches.append(replace(row, source=source, key=key, **now))
        found, stop = self._only(row, matches)
        if matches and row.content_hash and row.content_hash.lower() != found.content_hash:
            return replace(found, content_hash=row.content_hash), "changed"
        return found, stop

    def _sources(self, row: Decision) -> list[str]:
        return [source for source in self.identities if row.source in (None, source)]

    def _only(self, row: Decision, matches: list[Decision]) -> Found:
        if len(matches) > 1:
            sources = " and ".join(str(each.source) for each in matches)
            raise InputError(
                f"{self.name}, line {row.line}: {sources} each have '{row.key or row.identity}'. "
                "Add a source column to say which is meant."
            )
        if not matches:
            self._refuse_lost_zeros(row, row.identity)
            return row, "gone"
        [found] = matches
        if row.target and row.target not in self.identities[str(found.source)]:
            self._refuse_lost_zeros(row, row.target)
            return found, "no_target"
        return found, None

    def _refuse_lost_zeros(self, row: Decision, name: str) -> None:
        """A spreadsheet drops leading zeros, which would otherwise void a whole file."""
        known = any(name in names for names in self.identities.values())
        if not known and (padded := self.unpadded.get(name.lstrip("0"))):
            raise InputError(
                f"{self.name}, line {row.line}: no source has '{name}', but one has '{padded}'. "
                "Spell it the same way, leading zeros included."
            )


def spellings(row: Decision) -> Iterator[str]:
    """People also type a Windows path, or a file's name alone."""
    if row.key:
        yield from (row.key, row.key.replace("\\", "/"), f"{row.identity}/{row.key}")
