"""Labels that outlast a run, and what a run's files say of the one that it extends."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from curation.arrays import Mask
from curation.decisions.extension import Extension
from curation.pipeline.pool import Pool
from curation.runs.record import ExtensionRecord, RunRecord
from curation.runs.wording import plural


def labels(pool: Pool, selected: Mask) -> pl.Series:
    """Each selected identity's label: its earlier one, or else the first free one, by name.

    Labels have no gaps. New identities fill any that open, and failing those the last ones do.
    """
    count, label = selected.sum(), np.where(selected, pool.rulings.label, -1)
    waiting = np.flatnonzero(selected & ((label < 0) | (label >= count)))
    waiting = waiting[np.argsort(pool.identities["listed"].to_numpy()[waiting])]
    label[waiting] = np.setdiff1d(np.arange(count), label)
    return pl.Series(label, dtype=pl.Int32).replace(-1, None)


def count_extension(folder: Path, extension: Extension) -> ExtensionRecord:
    identity, then = ["source", "identity"], extension.selection.filter(reason="selected")
    now = pl.read_parquet(folder / "manifest.parquet", glob=False).filter(repeat=False)
    images = then.join(now, on=[*identity, "key", "content_hash"])
    identities = images.unique(identity)
    return {
        "run_id": extension.run_id,
        "fingerprint": extension.fingerprint,
        "identities": then.n_unique(identity),
        "images": then.height,
        "identities_kept": identities.height,
        "images_kept": images.height,
        "relabelled": identities.filter(pl.col("label") != pl.col("label_right")).height,
    }


def extension_notes(record: RunRecord) -> Iterator[str]:
    if extended := record.get("extends"):
        yield (
            "This extends run {run_id}, and keeps {identities_kept:,} of its {identities:,} "
            "identities and {images_kept:,} of its {images:,} images."
        ).format(**extended)
        if count := extended["relabelled"]:
            yield f"{plural(count, 'identity')} got another label, so that the labels have no gaps."
