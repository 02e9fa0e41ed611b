"""The way back from a run's rows to their images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from curation.config.settings import Dataset
from curation.errors import CurationError, InputError
from curation.files.guard import Footprint, Output, guard
from curation.images.originals import Originals, changed_since_run
from curation.runs.content import hashed, listed_then, matched
from curation.runs.run import Run
from curation.sources import Listing, footprint, open_source

SPOT_CHECKS = 16


class Faces:
    """Opens a run's datasets as they are needed, unless `listings` has them already."""

    def __init__(self, run: Run, listings: Mapping[str, Listing] | None = None) -> None:
        self.run = run
        self._listings = dict(listings or {})

    def has_images(self, name: str) -> bool:
        return self.run.entry(name)["preparation"] is not None

    def originals(self, name: str, detector: str | None = None) -> Originals:
        """A dataset's files and how the run cropped them.

        Args:
            detector: Where the run's detector is now. It is still held to the run's hash of it.
        """
        reader, preparation = self.listing(name).reader, self.run.preparation(name, detector)
        assert preparation
        changed = partial(_changed, origin=self.run.whereabouts.origin(name))
        return Originals(name, reader, preparation, changed)

    def listing(self, name: str) -> Listing:
        """A source's images have the run's keys, also in another container."""
        if name not in self._listings:
            self._require_images(name)
            path = self.run.whereabouts.of_dataset(name).path
            reference = name in [each["name"] for each in self.run.record["references"]]
            with self.run.whereabouts.tracing_paths():
                depth = self.run.entry(name).get("identity_depth")
                listing = open_source(path, reference=reference, identity_depth=depth)
                if not isinstance(listing, Listing):
                    raise InputError(f"{path} is an embedding table, and has no images.")
            self._listings[name] = listing if reference else self._as_in_run(name, listing)
        return self._listings[name]

    def _as_in_run(self, name: str, listing: Listing) -> Listing:
        """Every image is read to recognise it, unless the keys still lead to the right ones."""
        wanted = self.run.images.filter(
            pl.col("status").is_in(["selected", "held_out"]), source=name
        )
        needed = wanted.select("key", expected="content_hash").collect()
        by_key = listing.items.join(needed, on="key", maintain_order="left")
        if by_key.height == needed.height:
            sample = hashed(listing, by_key.gather_every(needed.height // SPOT_CHECKS + 1), name)
            if sample["content_hash"].eq_missing(sample["expected"]).all():
                return listing
        now = hashed(listing, listing.items, name)
        items = matched(now, listed_then(self.run, name))
        return replace(listing, items=items.drop_nulls("place").drop("place", "content_hash"))

    def guard(self, output: Output, real: Sequence[str] = (), **files: str | None) -> None:
        """Refuse an output that would change the run, its inputs, or more sets and files."""
        run = self.run
        read = [self.listing(each.name).footprint for each in run.sources if self._has_rows(each)]
        others = [each.path for each in run.sources if not self._has_rows(each)]
        others += [each.path for each in run.references]
        others += [each for each in real if each not in [known.name for known in run.references]]
        own: dict[str, str | Path | None] = {
            f"--{option}": path for option, path in files.items() if path
        }
        own |= {f"the run's {option}": path for option, path in run.settings.files.items()}
        # An input that is read from elsewhere is no less an input where it was.
        entries = run.record["sources"] + run.record["references"]
        were = [each["path"] for each in entries if Path(each["path"]).is_absolute()]
        read += [Footprint.of(path, [path]) for path in were if Path(path).exists()]
        guard([output], read + list(map(footprint, others)), own)

    def _has_rows(self, source: Dataset) -> bool:
        return self.has_images(source.name) and self.run.entry(source.name)["selected_images"] > 0

    def locate(self, name: str, keys: Sequence[str] | pl.Series) -> pl.DataFrame:
        """The listing's rows for some keys, in their order, as its reader takes them."""
        wanted = pl.DataFrame({"key": keys}, schema={"key": pl.String})
        rows = wanted.join(self.listing(name).items, on="key", maintain_order="left")
        if rows.height < wanted.height:
            gone = wanted.unique().join(rows, on="key", how="anti")["key"]
            how = f"{len(gone):,} of the images that are needed have changed or gone, such as "
            raise self.originals(name).changed(name, f"{how}{gone.min()!s}")
        return rows

    def _require_images(self, name: str) -> None:
        if not self.has_images(name):
            raise InputError(f"{name} is an embedding table, so the run has no images of it.")


def _changed(name: str, how: str, origin: str) -> CurationError:
    return InputError(f"{changed_since_run(name, how)} {origin}")
