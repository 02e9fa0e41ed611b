"""`curate embed`: one dataset as an embedding table."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.inputs import embed_alone
from curation.datasets.reading import QUALITY_COLUMNS
from curation.errors import InputError
from curation.files.guard import Output
from curation.images.prepare import MEASURES
from curation.sources import EmbeddingTable, open_source, write_table
from curation.sources.user_table import is_parquet
from curation.store.shards import FAILURES


def embed_table(dataset: Dataset, out: Path, settings: EmbedSettings) -> dict[str, Any]:
    """Write the table, and say what went into it. Images without a face have no row."""
    if out.exists() and not (out.is_file() and _is_table(out)):
        raise InputError(f"{out} exists and is not a Parquet table of embeddings. Name a new file.")
    inputs = embed_alone(dataset, settings, [Output("--out", out)])
    [embedded], model = inputs.all, inputs.model
    if model is None:
        raise InputError(f"{dataset.path} is an embedding table already.")
    stored, items = embedded.embeddings, embedded.items
    failed = {name: int((stored.failures == code).sum()) for code, name in enumerate(FAILURES)}
    rows = np.flatnonzero(stored.failures < 0)
    if not len(rows):
        raise InputError(
            f"None of the images of {dataset.path} can be embedded: {failed['unreadable']:,} are "
            f"unreadable and {failed['no_face']:,} show no face. If they are aligned crops, "
            "pass --align never."
        )
    metadata = {
        "model": model.name,
        "model_fingerprint": model.fingerprint,
        "content": embedded.fingerprint,
        "runtimes": stored.runtimes,
        "failed": sum(failed.values()),
    }
    table = items.select("identity", "key", "ethnicity", "gender", "content_hash")
    table = table.hstack(
        pl.DataFrame(stored.measures[:, : len(MEASURES)], QUALITY_COLUMNS, orient="row")
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_table(out, table[rows], stored.vectors.select(rows), metadata)
    counts = {"images": items.height, "rows": len(rows), "newly_embedded": embedded.newly_embedded}
    return (
        {"path": str(out), "model": model.describe(), "runtimes": stored.runtimes} | counts | failed
    )


def _is_table(path: Path) -> bool:
    """NumPy files are read as tables too, but this command wrote none of them."""
    try:
        if not path.stat().st_size:
            return True
        table = open_source(str(path), reference=True)
        with path.open("rb") as file:
            return isinstance(table, EmbeddingTable) and is_parquet(file.read(4))
    except InputError:
        return False
