"""The three layouts that trainers read."""

import io
import tarfile
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from curation.arrays import FACE_SIZE
from curation.errors import InputError
from curation.sources import recordio

SHARD_IMAGES = 10_000
RECORDIO_FILES = ("train.rec", "train.idx", "train.tsv", "property")

Writer = Callable[[Path, pl.DataFrame, Iterable[bytes]], pl.DataFrame]
"""Writes images in the order of their rows, which have a `label` and a `suffix`. Returns each one's
`export_key` as a reader of the export gives it, and the `export_file` that holds it."""


def write_recordio(
    folder: Path, rows: pl.DataFrame, images: Iterable[bytes], *, header: bool = True
) -> pl.DataFrame:
    """With a header, InsightFace's form: images from key 1, then each class's range of keys."""
    labels, first = rows["label"].to_numpy(), int(header)
    sizes, end = np.bincount(labels), first + rows.height
    if header and end + len(sizes) > recordio.EXACT_LABELS:
        raise InputError(
            f"A RecordIO header cannot count {rows.height:,} images exactly. "
            "Pass --shuffle, which writes none."
        )
    with (folder / "train.rec").open("wb") as pack, (folder / "train.idx").open("wb") as index:

        def add(key: int, label: float | tuple[int, int], image: bytes = b"") -> None:
            index.write(b"%d\t%d\n" % (key, pack.tell()))
            pack.write(recordio.pack(key, label, image))

        if header:
            add(0, (end, end + len(sizes)))
        for key, (label, image) in enumerate(zip(labels.tolist(), images, strict=True), first):
            add(key, label, image)
        for label, stop in enumerate((first + sizes.cumsum()).tolist() if header else ()):
            add(end + label, (stop - sizes[label], stop))

    keys = pl.int_range(first, end, eager=True).alias("key")
    # CVLface pairs these rows with the images by position, and writes its own if there is none.
    listed = rows.select(
        keys, pl.format("{}/{}.{}", "label", keys, "suffix").alias("path"), "label"
    )
    (folder / "train.tsv").write_text(listed.write_csv(separator="\t", include_header=False))
    (folder / "property").write_text(f"{len(sizes)},{FACE_SIZE},{FACE_SIZE}")
    return rows.select(export_key=keys.cast(pl.String), export_file=pl.lit("train.rec"))


def write_folders(folder: Path, rows: pl.DataFrame, images: Iterable[bytes]) -> pl.DataFrame:
    """Names are padded with zeros, because ImageFolder numbers its classes in string order."""
    name = _padded(pl.int_range(pl.len()).over("label"))
    paths = rows.select(pl.format("{}/{}.{}", _padded(pl.col("label")), name, "suffix")).to_series()
    for class_folder in paths.str.extract("^[0-9]+", 0).unique():
        (folder / class_folder).mkdir()
    for path, image in zip(paths, images, strict=True):
        (folder / path).write_bytes(image)
    return pl.DataFrame({"export_key": paths, "export_file": paths})


def write_webdataset(folder: Path, rows: pl.DataFrame, images: Iterable[bytes]) -> pl.DataFrame:
    """Every sample has the same two fields, since loaders ask for them by name."""
    field = "png" if (rows["suffix"] == "png").all() else "jpg"
    number = pl.int_range(pl.len())
    shards = -(-rows.height // SHARD_IMAGES)
    shard = (number * shards // rows.height).cast(pl.String).str.zfill(4)  # Of even sizes.
    names = rows.select(export_key=_padded(number), export_file=pl.format("train-{}.tar", shard))
    samples = zip(*names, rows["label"], images, strict=True)
    for name, group in groupby(samples, key=lambda sample: sample[1]):
        with tarfile.open(folder / name, "w", format=tarfile.USTAR_FORMAT) as archive:
            for key, _, label, image in group:
                for suffix, data in (("cls", b"%d" % label), (field, image)):
                    member = tarfile.TarInfo(f"{key}.{suffix}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    return names


def _padded(numbers: pl.Expr) -> pl.Expr:
    return numbers.cast(pl.String).str.zfill(numbers.max().cast(pl.String).str.len_bytes())
