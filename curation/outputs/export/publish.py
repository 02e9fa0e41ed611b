"""Export a run: check its sources, encode its faces, then lay them out for a trainer."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from curation.arrays import FACE_SIZE
from curation.config.messages import validated
from curation.errors import CurationError
from curation.files.hashing import file_hash
from curation.files.publishing import output_folder, publishing
from curation.images.encode import png, suffix_of
from curation.outputs.export import writers
from curation.outputs.export.card import CARD, card
from curation.outputs.export.croissant import CROISSANT, croissant
from curation.outputs.export.occlude import Occluder
from curation.outputs.export.options import ExportOptions
from curation.outputs.training_set import CHUNK, Sample, TrainingSet
from curation.progress import counted
from curation.runs.faces import Faces
from curation.runs.run import Run

RECORD = "export.json"
TABLE = "export.parquet"
_ENCODED = {
    "row": pl.Int64,
    "start": pl.Int64,
    "size": pl.Int64,
    "suffix": pl.String,
    "original": pl.Boolean,
    "occlusion": pl.String,
    "coverage": pl.Float32,
}
_COLUMNS = (
    "label",
    "source",
    "identity",
    "key",
    "repeat",
    "real",
    "original",
    "occlusion",
    "coverage",
)


def export(run: Run, out: Path, **settings: Any) -> dict[str, Any]:
    """Publish a run's images at `out`, and return what its export.json says.

    Args:
        settings: Those of `ExportOptions`. `format` is required.
    """
    options = validated(ExportOptions, settings)
    faces, real = Faces(run), [options.real] if options.real else []
    faces.guard(output_folder(out, owned, "an export"), real, detector=options.detector)
    try:
        with publishing(out, owned, "an export") as folder, run.whereabouts.tracing_paths():
            training = TrainingSet.unscreened(faces, options.real, options.detector)
            # Sources are read front to back, exports written by class or shuffled, and a real
            # set's classes known only once its failures are. So the images wait in a file.
            with tempfile.TemporaryFile(dir=folder) as spool:
                rows = _encode(training, Occluder.of(training, options), spool)
                rows = _write(folder, rows, spool, options)
            record = _record(run, rows, options)
            pq.write_table(rows.to_arrow(compat_level=pl.CompatLevel.oldest()), folder / TABLE)
            record["card"] = _write_card(folder, run, record)
            (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n")
    except OSError as error:
        raise CurationError(
            f"Writing {out} failed: {error.strerror}. An export needs twice its size free while "
            "it is written. Nothing was replaced."
        ) from error
    return record


def owned(folder: Path) -> set[str] | None:
    """The files that an export wrote in `folder`, or None if it is not one."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        recordio = record["format"] == "recordio"
        files = pl.read_parquet(folder / TABLE, columns=["export_file"], glob=False).to_series()
    except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError):
        return None
    # A card is there to be edited, and is then the user's.
    cards = [
        name
        for name, written in record.get("card", {}).items()
        if (folder / name).is_file() and file_hash(folder / name) == written
    ]
    return {RECORD, TABLE, *cards, *(writers.RECORDIO_FILES if recordio else files)}


def _write_card(folder: Path, run: Run, record: dict[str, Any]) -> dict[str, str]:
    """Returns the hash of each of its files."""
    (folder / CARD).write_text(card(run, record), encoding="utf-8")
    described = croissant(run, record, folder / TABLE)
    (folder / CROISSANT).write_text(json.dumps(described, indent=2) + "\n")
    return {name: file_hash(folder / name) for name in (CARD, CROISSANT)}


def _encode(training: TrainingSet, occluder: Occluder, spool: BinaryIO) -> pl.DataFrame:
    """The usable rows, each with the place of its file in `spool`."""

    def encode(sample: Sample) -> tuple[int, bytes, tuple[Any, ...]]:
        if occluded := occluder(sample):
            return sample.row, png(occluded.pixels), (False, occluded.kind, occluded.coverage)
        data = sample.original or png(sample.pixels)
        return sample.row, data, (sample.original is not None, None, None)

    found = []
    for row, data, notes in training.each("encode", encode):
        found.append((row, spool.tell(), len(data), suffix_of(data), *notes))
        spool.write(data)
    encoded = pl.DataFrame(found, _ENCODED, orient="row").sort("row")
    usable = np.isin(np.arange(len(training)), encoded["row"].to_numpy())
    return training.keep(usable).rows.hstack(encoded)


def _write(
    folder: Path, rows: pl.DataFrame, spool: BinaryIO, options: ExportOptions
) -> pl.DataFrame:
    rows = rows.sort("label", "key", "row")
    if options.shuffle or options.format == "webdataset":
        rows = rows[np.random.default_rng(options.seed).permutation(rows.height)]

    def images() -> Iterator[bytes]:
        for block in counted(rows.select("start", "size").iter_slices(CHUNK), "write", rows.height):
            for start, size in block.iter_rows():
                spool.seek(start)
                yield spool.read(size)

    write: dict[str, writers.Writer] = {
        "recordio": partial(writers.write_recordio, header=not options.shuffle),
        "folders": writers.write_folders,
        "webdataset": writers.write_webdataset,
    }
    names = write[options.format](folder, rows, images())
    return names.hstack(rows.select(_COLUMNS))


def _record(run: Run, rows: pl.DataFrame, options: ExportOptions) -> dict[str, Any]:
    real = rows.filter("real")
    return {
        "format": options.format,
        "num_classes": rows["label"].n_unique(),
        "num_image": rows.height,
        "image_size": FACE_SIZE,
        "color_space": "RGB",
        "real_classes": real["label"].n_unique(),
        "real_images": real.height,
        "original_images": rows["original"].sum(),
        "occluded_images": rows["occlusion"].count(),
        "run_id": run.record["run_id"],
        "options": options.model_dump(mode="json"),
    }
