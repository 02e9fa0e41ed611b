"""The way back from a run's rows to their images."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from curation.config.settings import Dataset
from curation.errors import InputError
from curation.files.guard import Output, guard
from curation.images.originals import Originals, changed_since_run
from curation.images.prepare import Preparation
from curation.runs.run import Run
from curation.sources import Listing, footprint, open_source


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
        reader = self.listing(name).reader
        preparation = Preparation.model_validate(self.run.entry(name)["preparation"])
        if detector and preparation.detector:
            preparation = preparation.model_copy(update={"detector": detector})
        return Originals(name, reader, preparation, changed_since_run)

    def listing(self, name: str) -> Listing:
        if name not in self._listings:
            self._require_images(name)
            datasets = {each.name: each for each in self.run.sources + self.run.references}
            reference = datasets[name] in self.run.references
            listing = open_source(datasets[name].path, reference=reference)
            if not isinstance(listing, Listing):
                raise InputError(f"{datasets[name].path} no longer holds images.")
            self._listings[name] = listing
        return self._listings[name]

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
        guard([output], read + list(map(footprint, others)), own)

    def _has_rows(self, source: Dataset) -> bool:
        return self.has_images(source.name) and self.run.entry(source.name)["selected_images"] > 0

    def locate(self, name: str, keys: Sequence[str] | pl.Series) -> pl.DataFrame:
        """The listing's rows for some keys, in their order, as its reader takes them."""
        wanted = pl.DataFrame({"key": keys}, schema={"key": pl.String})
        rows = wanted.join(self.listing(name).items, on="key", maintain_order="left")
        if rows.height < wanted.height:
            raise changed_since_run(name, f"{wanted.height - rows.height:,} of its images are gone")
        return rows

    def _require_images(self, name: str) -> None:
        if not self.has_images(name):
            raise InputError(f"{name} is an embedding table, so the run has no images of it.")
