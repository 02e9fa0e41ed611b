"""One run, held in memory so that any page of it is quick."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

import polars as pl

from curation.errors import InputError
from curation.report.cards import Album, Case
from curation.report.library import Library
from curation.report.real_people import RealPeople
from curation.report.tallies import UNLABELLED
from curation.runs.attributes import published_group
from curation.runs.privacy import IDENTITY, is_guarded, with_withheld
from curation.runs.reasons import CLEAN
from curation.runs.record import Level
from curation.runs.run import Run
from curation.runs.schema import TABLES

PATIENCE = 5.0
"""Seconds that a page waits for slow work, before it says so."""
Result = TypeVar("Result")


def handle(source: pl.Expr, name: pl.Expr, level: Level) -> pl.Expr:
    """Stands for a name in links and forms, since the name may be a real person's."""
    return pl.concat_str(pl.lit(level), source, name, separator="\0").hash()


def handle_of(source: str, identity: str, key: str | None = None) -> int:
    level: Level = "images" if key else "identities"
    return pl.select(handle(pl.lit(source), pl.lit(key or identity), level)).item()


class Snapshot:
    def __init__(self, run: Run, *, show_reference: bool) -> None:
        self.published, record = run, deepcopy(run.record)
        record["settings"]["show_reference"] |= show_reference
        self.run = replace(run, record=record)
        """As it is shown."""
        self._work: dict[object, Future[Any]] = {}
        self._lock = threading.Lock()
        self.loading = self.soon("people", lambda: RealPeople(Library.open(self.run)))
        self.images, self.identities = self._tables()

    def table(self, level: Level) -> pl.DataFrame:
        return self.images if level == "images" else self.identities

    def find(self, wanted: int) -> Case:
        """The identity or image of a handle."""
        for table in (self.identities, self.images) if 0 <= wanted < 2**64 else ():
            if (row := table["id"].index_of(wanted)) is not None:
                return table.row(row, named=True)
        raise InputError("The run has no such image or identity now. Load the page again.")

    @property
    def people(self) -> RealPeople:
        return self.loading.result(PATIENCE)

    @property
    def large(self) -> bool:
        """Whether reading all its embeddings takes longer than a page should."""
        return self.images.height > 20_000

    def album(self, faces: int, *cases: pl.DataFrame) -> Album:
        people = self.people
        album = Album(people.library, people, self.images.lazy(), faces)
        album.gather(cases)
        return album

    def soon(self, key: object, work: Callable[[], Result]) -> Future[Result]:
        """Start some work, unless it has been started. It does not keep the program alive."""

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        with self._lock:
            if key not in self._work:
                future = self._work[key] = Future[Result]()
                threading.Thread(target=run, daemon=True).start()
            return self._work[key]

    def _tables(self) -> list[pl.DataFrame]:
        run, source = self.run, pl.col("source")
        images, identities = run.images, run.identities
        if run.settings.show_reference:
            # A run is shared without the real people's names. They can be searched for.
            with suppress(InputError):
                images, identities = run.named("images"), run.named("identities")
        identities = identities.with_columns(
            id=handle(source, pl.col("identity"), "identities"),
            group=published_group(run.settings).fill_null(UNLABELLED),
        )
        # Not the columns that users named, which could clash with the review's.
        declared = [name for name in TABLES["identities"] if name != "run_id"]
        identities = identities.select(*declared, "id", "group")
        own = identities.select(*IDENTITY, "group", owner="id", its_reason="reason")
        rows = (
            with_withheld(run, images.drop("run_id"))
            .join(own, on=IDENTITY, how="left", maintain_order="left")
            .with_columns(
                id=handle(source, pl.col("key"), "images"),
                # No check of its own dropped it.
                member=pl.col("status").is_in(CLEAN) | (pl.col("reason") == pl.col("its_reason")),
            )
            .drop("its_reason")
            .collect()
        )
        suspects = rows.lazy().group_by(id="owner").agg(pl.col("suspect").all())
        identities = identities.join(suspects, on="id", how="left", maintain_order="left")
        # One that was merged away has no images to clear its name.
        suspect = pl.col("suspect").fill_null(is_guarded(run))
        return [rows, identities.with_columns(suspect).collect()]
