"""Finds the images that pairs name."""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from curation.errors import InputError
from curation.evaluation.pairs import Pairs
from curation.files.guard import Footprint
from curation.sources import Listing, open_source
from curation.sources.storage import Disk

MISSING_SHOWN = 10

Read = Callable[[Sequence[str]], list[bytes | None]]


class PairImages(NamedTuple):
    read: Read
    """By the names in the pairs."""
    footprint: Footprint


def image_names(table: pl.DataFrame) -> list[str]:
    return pl.concat([table["first"], table["second"]]).unique().sort().to_list()


def open_images(pairs: Pairs, images: str | Path | None) -> PairImages:
    """Check that every image is there, and open them.

    Args:
        images: A folder, or any container that a source may be. Default: the pairs' own folder.
    """
    if (packed := pairs.packed) is not None:
        return PairImages(
            lambda names: [packed[name] for name in names],
            Footprint.of(str(pairs.path), [str(pairs.path.absolute())]),
        )
    where = os.path.expanduser(images or pairs.path.parent)  # noqa: PTH111 (it may be a URL)
    listing = None
    if Path(where).is_dir():
        exists, read = partial(_is_file, where), Disk(where).read_files
    elif isinstance(listing := open_source(where, reference=True), Listing):
        rows = {key: row for row, key in enumerate(listing.items["key"])}
        exists, read = partial(dict.__contains__, rows), partial(_read_listed, listing, rows)
    else:
        raise InputError(f"{where} holds embeddings. --images needs the images themselves.")
    found = {
        name: next(filter(exists, _spellings(name, pairs.kind)), "")
        for name in image_names(pairs.table)
    }
    _require_all(pairs, {name for name, key in found.items() if not key}, where)
    # In a folder only the named files are read, so scores may be written beside them.
    paths = (str(Path(where, key).absolute()) for key in found.values())
    return PairImages(
        lambda names: read([found[name] for name in names]),
        listing.footprint if listing else Footprint.of(where, paths),
    )


def _spellings(name: str, kind: str) -> list[str]:
    if kind != "lfw":  # A numbered list leaves the endings out.
        return [name, *(f"{name}.{end}" for end in ("jpg", "png", "jpeg", "bmp"))]
    # LFW lists name no files, and aligned copies drop the person's name or become PNG.
    short = re.sub(r"/.*_", "/", name)
    return [each.removesuffix("jpg") + end for each in (name, short) for end in ("jpg", "png")]


def _require_all(pairs: Pairs, missing: set[str], where: str) -> None:
    if not missing:
        return
    named = pairs.table.select("line", "first", "second").iter_rows()
    lines = [
        f"  line {line}: {name}"
        for line, *names in named
        for name in dict.fromkeys(names)
        if name in missing
    ]
    more = [f"  and {len(lines) - MISSING_SHOWN:,} more"] * (len(lines) > MISSING_SHOWN)
    raise InputError(
        "\n".join(
            [
                f"{pairs.path} names images that are not in {where}:",
                *lines[:MISSING_SHOWN],
                *more,
                "Fix those lines, or point --images at the folder that the paths start from.",
            ]
        )
    )


def _is_file(folder: str, name: str) -> bool:
    return os.path.isfile(Path(folder, name))  # noqa: PTH113 (Path's raises on overlong names)


def _read_listed(listing: Listing, rows: dict[str, int], keys: Sequence[str]) -> list[bytes | None]:
    return listing.reader.read(listing.items[[rows[key] for key in keys]])
