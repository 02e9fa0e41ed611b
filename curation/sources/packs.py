"""RecordIO packs, in the dialects of InsightFace, im2rec, CVLface and DCFace."""

import posixpath
from dataclasses import dataclass
from itertools import islice

import polars as pl

from curation.errors import InputError
from curation.progress import log, track
from curation.sources import recordio
from curation.sources.layout import labels_in
from curation.sources.listing import Listing, Located, keep_apart, make_listing, stamps_within
from curation.sources.streams import DamagedError
from curation.sources.tree import SPAN, File, Tree, as_text

_RECORDS = {
    "offset": pl.Int64,
    "size": pl.Int64,
    "id": pl.UInt64,
    "labels": pl.Int64,
    "label": pl.Float64,
    "empty": pl.Boolean,
}


@dataclass(frozen=True)
class RecordReader:
    tree: Tree

    def read(self, rows: Located) -> list[bytes | None]:
        return [record and recordio.image_of(record) for record in self.tree.read(rows)]


def sidecars(pack: str) -> list[str]:
    """The paths of a pack's index, its DCFace list and its InsightFace class count."""
    beside = [posixpath.join(posixpath.dirname(pack), name) for name in ("list.txt", "property")]
    return [posixpath.splitext(pack)[0] + ".idx", *beside]


def list_packs(tree: Tree, files: pl.DataFrame, *, reference: bool) -> Listing:
    parts = []
    for pack in files.filter(pl.col("kind") == "recordio").iter_rows(named=True):
        beside = [
            next(files.filter(pl.col("path") == path).iter_rows(named=True), None)
            for path in sidecars(pack["path"])
        ]
        images = _images(tree, pack, *beside, reference=reference)
        spans = {name: pl.lit(pack[name], SPAN[name]) for name in SPAN} | {
            "offset": pl.col("offset") + (pack["offset"] or 0),
            "size": pl.col("size"),
        }
        parts.append(
            images.select(
                "identity",
                pl.col("key").cast(pl.String),
                stamps_within(pack["stamp"], images["offset"]),
                "ethnicity",
                "gender",
                **spans,
                part=pl.lit(pack["path"]),
            )
        )
    items = pl.concat(parts)
    if items["key"].n_unique() < items.height:  # Each pack counts from 0, and so may its labels.
        items = keep_apart(items, pl.col("part"))
        items = items.with_columns(key=pl.format("{}/{}", "part", "key"))
    return make_listing("recordio", items.drop("part"), RecordReader(tree))


def _images(
    tree: Tree,
    pack: File,
    index: File | None,
    paths: File | None,
    counts: File | None,
    *,
    reference: bool,
) -> pl.DataFrame:
    records = _scan(tree, pack)
    records = records.with_columns(key=_keys(tree, pack, index, records))
    # The header and the identities' ranges hold an array and no image. Images may hold one too.
    notes = pl.col("empty") & (pl.col("labels") > 0)
    end = records.filter(notes, pl.col("key") == 0)["label"]
    if end.len():
        notes &= ~pl.col("key").is_between(1, end[0], closed="left")
    images = records.filter(~notes)
    labels = images["label"]

    dcface = posixpath.basename(pack["path"]) == "file.rec"
    one_class = end.len() or (counts and tree.text(counts, _room(0)).startswith(b"1,"))
    unlabelled = images.height > 1 and not one_class and labels.n_unique() == 1 and labels[0] <= 0
    unlabelled |= dcface and 1 < labels.n_unique() == images.height
    if paths and (dcface or unlabelled):
        return _from_list(tree, paths, images, indexed=index is not None)
    if unlabelled and not reference:
        raise InputError(
            f"The records of {tree.name(pack)} carry no identities, and there is no list.txt "
            "beside it. Restore DCFace's list.txt, or pack the images with their labels."
        )
    whole = labels.is_finite() & (labels == labels.floor()) & (labels.abs() < recordio.EXACT_LABELS)
    if not whole.all():
        raise InputError(
            f"{tree.name(pack)} has the label {labels.filter(~whole)[0]}, which cannot name one "
            f"identity. Pack it with whole numbers below {recordio.EXACT_LABELS:,}."
        )
    if images.height > 1 and labels.n_unique() == 1 and not one_class:
        reading = "each image is read as a person" if unlabelled else "it is read as one identity"
        log.warning(f"Every record of {tree.name(pack)} has the same label, so {reading}.")
    none = pl.lit(None, pl.String)
    identity = none if unlabelled else labels.cast(pl.Int64).cast(pl.String)
    return images.with_columns(identity=identity, ethnicity=none, gender=none)


def _room(records: int) -> int:
    """The most that a pack's sidecar may hold, so that a small zip cannot hide a huge one."""
    return (1 << 20) + 1024 * records


def _scan(tree: Tree, pack: File) -> pl.DataFrame:
    blocks, done = [pl.DataFrame(schema=_RECORDS)], 0
    with tree.open(pack) as read_at, track("list", pack["size"] >> 20, "MiB") as advance:
        records = recordio.scan(read_at, pack["size"])
        while block := list(islice(records, 20_000)):
            blocks.append(pl.DataFrame(list(zip(*block, strict=True)), _RECORDS, orient="col"))
            advance((block[-1].offset >> 20) - done)
            done = block[-1].offset >> 20
    return pl.concat(blocks)


def _keys(tree: Tree, pack: File, index: File | None, records: pl.DataFrame) -> pl.Series:
    if index is None:
        if records["id"].n_unique() == records.height:
            return records["id"]
        return pl.int_range(records.height, dtype=pl.UInt64, eager=True)
    text = tree.text(index, _room(records.height))
    with tree.checking(index):
        by_offset = recordio.parse_index(text)
    keys = pl.Series([by_offset.get(offset) for offset in records["offset"]], dtype=pl.UInt64)
    found = keys.drop_nulls().n_unique()
    if not found == len(by_offset) == records.height:
        raise InputError(
            f"{tree.name(index)} lists {len(by_offset):,} records and {tree.name(pack)} holds "
            f"{records.height:,}, of which {found:,} match. Fetch both again, or remove the index "
            "to read the records as they are."
        )
    return keys


def _from_list(tree: Tree, paths: File, images: pl.DataFrame, *, indexed: bool) -> pl.DataFrame:
    """DCFace keeps identities only in list.txt, as the folders of the paths there."""
    text = tree.text(paths, _room(images.height))
    with tree.checking(paths):
        listed = parse_list(text)
    if not indexed and not all(key in listed for key in images["key"]):
        images = images.with_columns(key=pl.int_range(pl.len(), dtype=pl.UInt64))
    names = pl.Series([listed.get(key) for key in images["key"]], dtype=pl.String)
    if names.null_count() or len(listed) != images.height:
        raise InputError(
            f"{tree.name(paths)} disagrees with its pack: it lists {len(listed):,} keys, the pack "
            f"holds {images.height:,} images, and {names.null_count():,} of those are not listed. "
            "Fetch both again."
        )
    return images.with_columns(*labels_in(names), identity=names.str.extract(r"(?s)^(.+)/"))


def parse_list(text: bytes) -> dict[int, str]:
    listed: dict[int, str] = {}
    for number, line in enumerate(text.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if not line.strip():
            continue
        key, path, *_ = [*line.split(b"\t"), b""]
        name = as_text(path).replace("\\", "/").strip().strip("/")
        if not (key.isdigit() and len(key) < 19 and "/" in name):
            raise DamagedError(f"line {number} is not a key, a tab and a path with a folder")
        if listed.setdefault(int(key), name) != name:
            raise DamagedError(f"line {number} gives key {int(key)} a second path")
    return listed
