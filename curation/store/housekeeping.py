"""See what the store holds, and remove some of it."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from curation.config.settings import MIRRORS, STORE_FOLDERS, TABLES_FOLDER
from curation.errors import InputError, suggest
from curation.store.dataset_cache import DatasetCache
from curation.store.memo import Memo
from curation.store.shards import hashes_of, read_records, read_shard, write_shard


def contents(cache: Path) -> dict[str, Any]:
    models = [
        {
            "name": _model_name(folder),
            "fingerprint": folder.name,
            "images": sum(len(records) for _, records in _shards(folder)),
            "bytes": _size(folder),
        }
        for folder in sorted(cache.glob("embeddings/*/"))
    ]
    datasets = [
        {"path": known.location, "images": known.count(), "bytes": _size(known.folder)}
        for known in DatasetCache.all(cache)
    ]
    return {"path": str(cache), "bytes": size(cache), "models": models, "datasets": datasets}


def size(cache: Path) -> int:
    return sum(_size(cache / part) for part in (*STORE_FOLDERS, MIRRORS, TABLES_FOLDER))


def remove_model(cache: Path, model: str) -> int:
    """Remove the embeddings of the model with this name or fingerprint, and count them."""
    models = contents(cache)["models"]
    chosen = [each for each in models if Path(model).name in (each["name"], each["fingerprint"])]
    if not chosen:
        known = suggest(model, [each["name"] for each in models])
        raise InputError(f"The store in {cache} has no model '{model}'. {known}")
    if len(chosen) > 1:
        fingerprints = ", ".join(each["fingerprint"] for each in chosen)
        raise InputError(f"Several models are called '{model}'. Name one of: {fingerprints}.")
    shutil.rmtree(cache / "embeddings" / chosen[0]["fingerprint"])
    Memo(cache).prune(0)
    return chosen[0]["images"]


def remove_dataset(cache: Path, location: str) -> tuple[int, dict[str, int]]:
    """Remove every model's embeddings of the images ever seen at a location.

    Returns:
        How many were removed, and how many images were spared for each other dataset that has them.
    """
    known = DatasetCache(cache, location)
    if not known.folder.exists():
        others = suggest(location, [each.location for each in DatasetCache.all(cache)])
        raise InputError(f"The store in {cache} has no dataset at {location}. {others}")
    hashes = known.hashes()["content_hash"]
    removed, spared, own = 0 if len(hashes) else known.count(), {}, hashes.unique()
    for other in DatasetCache.all(cache):
        used = other.hashes().drop_nulls("key")["content_hash"].implode()
        if other != known and (shared := int(own.is_in(used).sum())):
            spared[other.location], hashes = shared, hashes.filter(~hashes.is_in(used))
    shards = list(_shards(cache / "embeddings"))
    stored = pl.concat([hashes.clear(), *(hashes_of(records) for _, records in shards)])
    doomed = stored.is_in(hashes.implode()).fill_null(False).to_numpy()
    ends = np.cumsum([len(records) for _, records in shards], dtype=int)
    for (path, _), gone in zip(shards, np.split(doomed, ends), strict=False):
        if gone.any():
            if not gone.all() and (rest := read_shard(path, ~gone)):
                write_shard(path.parent, [rest])
            path.unlink()
            removed += int(gone.sum())
    shutil.rmtree(known.folder)
    if Path(location).parent.parent.resolve() == (cache / TABLES_FOLDER).resolve():
        Path(location).unlink(missing_ok=True)
    Memo(cache).prune(0)
    return removed, spared


def _shards(folder: Path) -> Iterator[tuple[Path, np.ndarray]]:
    for path in folder.rglob("[!.]*.shard"):
        if opened := read_records(path):
            yield path, opened[0]


def _model_name(folder: Path) -> str:
    try:
        return str(json.loads((folder / "model.json").read_bytes())["name"])
    except (OSError, ValueError, KeyError, TypeError):
        return folder.name


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
