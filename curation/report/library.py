"""A run's pictures and embeddings, by the names that its tables use."""

import base64
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl

from curation.algorithms.identity_index import IdentityIndex
from curation.arrays import Floats
from curation.datasets.index import DatasetIndex
from curation.datasets.loaded import LoadedDataset
from curation.datasets.reading import read
from curation.datasets.workers import open_workers
from curation.errors import CurationError
from curation.files.hashing import content_hash
from curation.progress import log
from curation.report.contact_sheet import jpeg, thumbnail
from curation.runs.content import listed_then, matched, people_fingerprint
from curation.runs.faces import Faces
from curation.runs.run import Run
from curation.sources import open_source
from curation.store.dataset_cache import DatasetCache
from curation.store.embedding_cache import EmbeddingCache
from curation.store.vectors import Vectors

_IMAGE = ["key", "content_hash"]


class Library:
    """Pictures illustrate a result and must not cost it, so what is lost is only noted."""

    def __init__(self, run: Run, indexes: Mapping[str, DatasetIndex]) -> None:
        self.run, self.indexes, self._faces = run, indexes, Faces(run)
        self.missing: dict[str, str] = {}
        """Why each dataset that has no index lacks one."""

    @classmethod
    def remembering(cls, run: Run, datasets: list[LoadedDataset]) -> "Library":
        """Of a run that is being written. `open` will find the same at once."""
        indexes = {each.name: DatasetIndex.of(each) for each in datasets}
        for each in datasets:
            known = DatasetCache(run.settings.cache_folder, each.declared.path)
            indexes[each.name].save(known, version_of(run, each.name))
        return cls(run, indexes)

    @classmethod
    def open(cls, run: Run) -> "Library":
        """Of a published run. It embeds nothing, and leaves out a dataset that is gone."""
        indexes: dict[str, DatasetIndex] = {}
        library = cls(run, indexes)
        for each in run.sources + run.references:
            known = DatasetCache(run.settings.cache_folder, each.path)
            try:
                index = DatasetIndex.load(known, version_of(run, each.name))
                indexes[each.name] = index or _listed_again(run, each.name, known)
            except (CurationError, OSError) as error:
                library.missing[each.name] = str(error)
        return library

    def pictures(self, name: str, hashes: Mapping[str, str | None]) -> list[str | None]:
        """JPEGs in Base64, given each key's content hash. None where the file is not that image."""
        index, preparation = self.indexes.get(name), self.run.preparation(name)
        if index is None or preparation is None:
            return [None] * len(hashes)

        def picture(key: str) -> str | None:
            if (data := files.get(key)) is None or content_hash(data) != hashes[key]:
                return None
            face = thumbnail(preparation, data)
            return base64.b64encode(jpeg(face)).decode() if face else None

        try:
            rows = index.items.filter(pl.col("key").is_in(list(hashes)))
            reader = index.reader or self._faces.listing(name).reader
            files = dict(zip(rows["key"], reader.read(rows), strict=True))
            with ThreadPoolExecutor(self.run.settings.workers or 4) as threads:
                return list(threads.map(picture, hashes))
        except (CurationError, OSError) as error:
            log.warning(f"No thumbnails of {name}: {error}")
            return [None] * len(hashes)

    def vectors(self, images: pl.DataFrame) -> Vectors:
        """Of rows with `source`, `key` and `content_hash`. One not stored has no address."""
        at = np.full(images.height, -1)
        parts: list[Vectors] = []
        wanted = images.select("source", *_IMAGE).with_row_index("place")
        for name, index in self.indexes.items():
            own = wanted.filter(source=name)
            stored = index.items.select(_IMAGE).with_row_index("row")
            if own.height < stored.height / 100:
                stored = stored.filter(pl.col("key").is_in(own["key"].implode()))
            found = own.join(stored, on=_IMAGE)
            at[found["place"].to_numpy()] = sum(map(len, parts)) + np.arange(found.height)
            parts.append(index.vectors.select(found["row"].to_numpy()))
        width = parts[0].width if parts else 1
        nowhere = Vectors((), np.full(1, -1), width)
        return Vectors.joined([*parts, nowhere], width).select(at)

    def centres(self, images: pl.DataFrame) -> tuple[pl.DataFrame, Floats]:
        """The identities that some images belong to, and the centres of those images."""
        images = images.sort("source", "identity")
        names = images.group_by("source", "identity", maintain_order=True).len()
        index = IdentityIndex.of_sizes(names["len"].to_numpy())
        return names.drop("len"), index.centres(self.vectors(images), np.ones(len(images), bool))


def version_of(run: Run, name: str) -> object:
    """Names a dataset's content and its embeddings."""
    entry, model = run.entry(name), run.record["model"]
    return entry["fingerprint"], entry["preparation"], model and model["fingerprint"]


def _listed_again(run: Run, name: str, known: DatasetCache) -> DatasetIndex:
    entry, model = run.entry(name), run.record["model"]
    [dataset] = (each for each in run.sources + run.references if each.name == name)
    real = dataset in run.references
    with run.whereabouts.tracing_paths():
        container = open_source(dataset.path, reference=real)
    # The run recorded how it cropped, so there is nothing to survey.
    dataset = dataset.model_copy(update={"align": "never", "colours": "natural"})
    settings = run.settings.model_copy(update={"scheduler": None})
    with open_workers(settings) as workers:
        loaded = read(dataset, container, settings, workers, check_colours=False)
    complete = True
    if (preparation := run.preparation(name)) and model:
        keys, hashes = (model["fingerprint"], preparation.fingerprint), loaded.items["content_hash"]
        stored = EmbeddingCache(known.cache, *keys, model["width"]).find(hashes)
        loaded = replace(loaded, embeddings=stored)
        complete = bool((stored.found | hashes.is_null().to_numpy()).all())
    index, same = DatasetIndex.of(loaded), loaded.fingerprint == entry["fingerprint"]
    if same and complete:
        index.save(known, version_of(run, name))
    elif real and not complete:
        raise CurationError("The store lacks its embeddings. `curate verify` makes them again.")
    elif real and people_fingerprint(loaded.items) != entry.get("people_fingerprint"):
        raise CurationError("It has changed since the run.")
    elif not (real or same):
        items = matched(index.items, listed_then(run, name)).drop_nulls("place")
        vectors = index.vectors.select(items["place"].to_numpy())
        return DatasetIndex(items.drop("place"), vectors, index.reader)
    return index
