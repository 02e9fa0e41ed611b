"""A run as a trainer sees it: labelled 112x112 faces, with or without a real set appended."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from curation.arrays import FACE_SIZE, Ints, Pixels
from curation.datasets.reading import fingerprint_of
from curation.errors import InputError
from curation.files.hashing import content_hash
from curation.images.originals import Originals, changed_since_run
from curation.images.survey import SAMPLE_SIZE, plan_preparation
from curation.models.devices import cores
from curation.progress import log, track
from curation.runs.content import hashed, people_fingerprint
from curation.runs.faces import Faces
from curation.runs.run import Run
from curation.sources import Listing, open_source
from curation.store.memo import Memo

CHUNK = 512
Result = TypeVar("Result")


class Sample(NamedTuple):
    row: int
    pixels: Pixels
    original: bytes | None
    """The source's own file, if any trainer would decode it to these pixels."""


@dataclass(frozen=True)
class Part:
    """What is taken from one dataset, in storage order."""

    originals: Originals
    located: pa.Table
    """Its listing's rows, with the `content_hash` that the run saw."""
    real: bool = False

    def files(self, places: Ints) -> list[bytes | None]:
        rows = self.located.take(places)
        return self.originals.reader.read(rows) if self.real else self.originals.read(rows)

    def sample(self, row: int, data: bytes | None) -> Sample | None:
        """None for a real image without a usable face. The run found one in each of its own."""
        face = self.originals.preparation.prepare(data)
        if not isinstance(face, str):
            return Sample(row, face.pixels, data if face.unchanged else None)
        if self.real:
            return None
        raise InputError(
            f"An image of {self.originals.name} that the run selected is now "
            f"{face.replace('_', ' ')}, perhaps because a library was upgraded. Curate again."
        )


@dataclass(frozen=True)
class TrainingSet:
    """Picklable, and safe to read from forked or spawned workers.

    Attributes:
        rows: One for each image: `source`, `identity`, `key`, `label`, `repeat`, `content_hash`
            and `real`. The manifest's come first, and the real set's labels follow theirs.
        places: Each row's index into `parts`, and its place in that part.
    """

    rows: pl.DataFrame
    labels: Ints
    parts: tuple[Part, ...]
    places: Ints

    @classmethod
    def open(cls, run: Run | str | Path, real: str | None = None) -> Self:
        """The set, less the real images that cannot be decoded or aligned.

        Args:
            real: The name of one of the run's references, or the path of a set of real people.
        """
        run = Run.open(run)
        found = cls.unscreened(Faces(run), real)
        if real is None:
            return found
        part = found.parts[-1]
        stamps = content_hash(part.located["stamp"].to_numpy().tobytes())
        key = ("usable", part.originals.preparation.fingerprint, stamps)
        usable = Memo(run.settings.cache_folder).cached(key, found._usable_real_images)
        listed = np.isin(found.places[:, 1], usable["place"].to_numpy())
        return found.keep(listed | ~found.rows["real"].to_numpy())

    @classmethod
    def unscreened(cls, faces: Faces, real: str | None = None, detector: str | None = None) -> Self:
        """The set with every real image, for callers that meet the failures as they go.

        Args:
            detector: Where the run's detector is now, if it has moved.
        """
        if faces.run.settings.preview:
            raise InputError(f"{faces.run.path} is only a preview. Curate again without --preview.")
        columns = ("source", "identity", "key", "label", "repeat", "content_hash")
        rows = faces.run.manifest.select(*columns, real=False).collect()
        rows = rows.sort("label", maintain_order=True).with_row_index("row")
        parts: list[Part] = []
        places = np.zeros((rows.height, 2), np.int64)
        for (name,), own in rows.sort("source", "row").group_by("source", maintain_order=True):
            listing = faces.listing(name)
            faces.locate(name, own["key"])
            located = listing.items.join(
                own.select("key", "content_hash", chosen="row"), on="key", maintain_order="left"
            )
            places[located["chosen"].to_numpy()] = _places(len(parts), located.height)
            parts.append(Part(faces.originals(name, detector), _arrow(located)))
        rows = rows.drop("row")
        if real is not None:
            listing, originals = _real_set(faces, real, detector)
            places = np.concatenate([places, _places(len(parts), listing.items.height)])
            parts.append(Part(originals, _arrow(listing.items), real=True))
            label = pl.col("identity").rank("dense").cast(pl.Int32) + rows["label"].max()
            added = listing.items.select(
                "identity",
                "key",
                source=pl.lit(originals.name),
                label=label,
                repeat=False,
                real=True,
            )
            rows = pl.concat([rows, added], how="diagonal_relaxed")
        return cls(rows, rows["label"].cast(pl.Int64).to_numpy(), tuple(parts), places)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def keep(self, usable: np.ndarray) -> Self:
        """Only these rows, with labels renumbered so that none is missing."""
        if usable.all():
            return self
        name = self.parts[-1].originals.name
        if not self.rows.filter(usable)["real"].any():
            raise InputError(f"No image of {name} has a usable face. Check the path.")
        log.warning(f"{(~usable).sum():,} images of {name} have no usable face and are left out.")
        labels = np.unique(self.labels[usable], return_inverse=True)[1].astype(np.int64)
        rows = self.rows.filter(usable).with_columns(label=pl.Series(labels, dtype=pl.Int32))
        return replace(self, rows=rows, labels=labels, places=self.places[usable])

    def read(self, rows: Ints) -> Pixels:
        """The faces of any rows, as (n, 112, 112, 3) RGB."""
        pixels = np.empty((len(rows), FACE_SIZE, FACE_SIZE, 3), np.uint8)
        owners, places = self.places[rows].T
        for number in np.unique(owners).tolist():
            part, own = self.parts[number], np.flatnonzero(owners == number)
            for row, data in zip(own, part.files(places[own]), strict=True):
                if (sample := part.sample(row, data)) is None:
                    raise changed_since_run(
                        part.originals.name, "one of its images can no longer be read"
                    )
                pixels[row] = sample.pixels
        return pixels

    def each(
        self, title: str, work: Callable[[Sample], Result], parts: slice = slice(None)
    ) -> Iterator[Result]:
        """`work` on every usable image, on all cores. It reads each source once, front to back."""
        numbers = range(len(self.parts))[parts]

        def do(part: Part, job: list[tuple[int, bytes | None]]) -> list[Result]:
            return [work(sample) for row, data in job if (sample := part.sample(row, data))]

        total = int(np.isin(self.places[:, 0], numbers).sum())
        with ThreadPoolExecutor(cores()) as pool, track(title, total) as advance:
            for number in numbers:
                part, rows = self.parts[number], np.flatnonzero(self.places[:, 0] == number)
                for chunk in np.split(rows[np.argsort(self.places[rows, 1])], _cuts(len(rows))):
                    files = list(
                        zip(chunk.tolist(), part.files(self.places[chunk, 1]), strict=True)
                    )
                    jobs = [files[start : start + 8] for start in range(0, len(files), 8)]
                    for results in pool.map(partial(do, part), jobs):
                        yield from results
                    advance(len(chunk))

    def _usable_real_images(self) -> pl.DataFrame:
        rows = self.each(
            f"check {self.parts[-1].originals.name}", lambda sample: sample.row, slice(-1, None)
        )
        return pl.DataFrame({"place": self.places[list(rows), 1]})


def _real_set(faces: Faces, real: str, detector: str | None) -> tuple[Listing, Originals]:
    run, settings = faces.run, faces.run.settings
    paths = {dataset.name: dataset.path for dataset in run.references}
    given = (real, str(Path(real).expanduser().absolute()))
    name = real if real in paths else next((key for key in paths if paths[key] in given), None)
    if name is not None and not faces.has_images(name):
        raise InputError(f"{name} is an embedding table. Give the path of the real images.")
    if name is not None and not _is_as_checked(faces, name):
        if real == name:
            raise InputError(
                f"{name} is not the set that the run was checked against. "
                f"{run.whereabouts.origin(name)} To use it all the same, give --real its path."
            )
        name = None
    if name is not None:
        listing, preparation = faces.listing(name), faces.originals(name, detector).preparation
    else:
        try:
            found = open_source(real, reference=True)
        except InputError as error:
            names = ", ".join(paths) or "none"
            raise InputError(
                f"{error} The run's references, which need no path: {names}."
            ) from None
        if not isinstance(found, Listing):
            raise InputError(f"{real} is an embedding table. Give the path of the real images.")
        name, listing = Path(real).name, found
        log.warning(
            f"{name} is not among the run's references as images. Unless it was checked as an "
            "embedding table, a person in it may also be in the run under another label."
        )
        sample = listing.items.sort("key").gather_every(max(listing.items.height // SAMPLE_SIZE, 1))
        preparation = plan_preparation(
            name,
            listing.reader.read(sample.head(SAMPLE_SIZE)),
            align=settings.align,
            colours=settings.colours,
            detector=detector or settings.detector,
            check_colours=True,
        )
    if listing.items["identity"].null_count():
        raise InputError(f"{name} has no identities to use as classes. Name a labelled real set.")
    return listing, Originals(name, listing.reader, preparation)


def _is_as_checked(faces: Faces, name: str) -> bool:
    """A set at another path stands for a reference only if it has that reference's content."""
    run, entry = faces.run, faces.run.entry(name)
    if run.whereabouts.of_dataset(name).path in (entry["path"], str(run.path / entry["path"])):
        return True
    now = hashed(faces.listing(name), faces.listing(name).items, name)
    same = fingerprint_of(now) == entry["fingerprint"]
    return same or people_fingerprint(now) == entry.get("people_fingerprint")


def _places(part: int, count: int) -> Ints:
    return np.column_stack([np.full(count, part), np.arange(count)])


def _cuts(count: int) -> range:
    return range(CHUNK, count, CHUNK)


def _arrow(rows: pl.DataFrame) -> pa.Table:
    return rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()).combine_chunks()
