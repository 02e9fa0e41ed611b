"""Many runs as one set of tables."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, Self

import polars as pl

from curation.errors import InputError
from curation.files.urls import Place
from curation.runs.matches import without_names
from curation.runs.mirror import LATEST
from curation.runs.record import RECORD
from curation.runs.run import Run
from curation.runs.schema import TABLES


@dataclass(frozen=True)
class RunViews:
    """Polars LazyFrames. Each also has the columns `run`, `recipe`, `created` and `latest`."""

    runs: pl.LazyFrame
    manifest: pl.LazyFrame
    images: pl.LazyFrame
    identities: pl.LazyFrame

    @classmethod
    def under(cls, root: Place) -> Self:
        """Of a run, a recipe's runs, or a catalog's. Rejected runs are left out."""
        # By location, since a link is no run of its own.
        opened = (Run.open(place).released() for place in _run_places(root))
        runs = list({run.location: run for run in opened}.values())
        if not runs:
            raise InputError(f"There are no runs in {root}. Name a catalog's folder of runs.")
        runs.sort(key=lambda run: (run.record["created"], str(run.location)))
        newest = {run.record["recipe"]: run for run in runs if not run.record.get("preview")}
        facts = [
            {
                "run": pl.lit(str(run.location)),
                "recipe": pl.lit(run.record["recipe"]),
                "created": pl.lit(_utc(run.record["created"])),
                "latest": pl.lit(run is newest.get(run.record["recipe"])),
            }
            for run in runs
        ]

        def joined(name: str) -> pl.LazyFrame:
            tables = (_table(run, name) for run in runs)
            return pl.concat(t.with_columns(**own) for t, own in zip(tables, facts, strict=True))

        listed = [
            pl.LazyFrame({"run_id": [run.record["run_id"]]}).with_columns(**own)
            for run, own in zip(runs, facts, strict=True)
        ]
        return cls(pl.concat(listed), *map(joined, ("manifest", "images", "identities")))

    def duckdb(self, connection: Any = None) -> Any:
        """A DuckDB connection, by default a new one, with a view of each frame under its name."""
        if connection is None:
            import duckdb

            connection = duckdb.connect()
        for name, frame in vars(self).items():
            connection.register(name, frame)
        return connection


def _run_places(root: Place) -> list[Place]:
    def is_listed(folder: str) -> bool:
        return folder != LATEST and not folder.startswith((".", "rejected-"))

    names = [RECORD, f"*/{RECORD}", f"*/*/{RECORD}"]
    found = [file.parent for name in names for file in root.glob(name)]
    inside = {place: PurePosixPath(str(place).removeprefix(str(root))) for place in found}
    return [place for place, path in inside.items() if all(map(is_listed, path.parts))]


def _table(run: Run, name: str) -> pl.LazyFrame:
    """Format 1 names real people in these tables, which the views never do."""
    table = run.table(name).select(*TABLES[name])
    return table if name == "manifest" else without_names(table)


def _utc(time: str) -> datetime:
    """Without its zone, so that DuckDB gives it in UTC too."""
    return datetime.fromisoformat(time).astimezone(UTC).replace(tzinfo=None)
