"""A grid of a run's selected faces, and the thumbnails that it shares with the report."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl
from PIL import Image

from curation.arrays import FACE_SIZE
from curation.errors import CurationError
from curation.images.decode import decode
from curation.images.prepare import Preparation
from curation.progress import log
from curation.runs.faces import Faces
from curation.runs.privacy import IDENTITY, is_guarded, trusts_copy_check, with_withheld
from curation.runs.run import Run

COLUMNS, ROWS = 8, 4


def contact_sheet(run: Run) -> bytes | None:
    """A JPEG with one face each of some selected identities. None if there is none to show."""
    if is_guarded(run) and not trusts_copy_check(run):
        return None
    faces = Faces(run)
    names = [source.name for source in run.sources if faces.has_images(source.name)]
    selected = run.images.filter(pl.col("source").is_in(names), status="selected")
    chosen = (
        with_withheld(run, selected)
        .filter(withheld=False)
        .group_by(IDENTITY)
        .agg(pl.col("key", "content_hash").sort_by("identity_similarity", "key").last())
        .sort("content_hash", *IDENTITY)
        .head(COLUMNS * ROWS)
        .collect()
    )
    tiles = [
        tile
        for name in names
        for tile in _thumbnails(faces, name, chosen.filter(source=name)["key"].to_list())
        if tile
    ]
    if not tiles:
        return None
    size = min(len(tiles), COLUMNS) * FACE_SIZE, -(-len(tiles) // COLUMNS) * FACE_SIZE
    sheet = Image.new("RGB", size, "white")
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % COLUMNS * FACE_SIZE, place // COLUMNS * FACE_SIZE))
    return jpeg(sheet)


def thumbnail(preparation: Preparation, data: bytes | None) -> Image.Image | None:
    """The aligned crop, or the whole picture where it has no face. None if it cannot be read."""
    if not isinstance(face := preparation.prepare(data), str):
        return Image.fromarray(face.pixels)
    if (decoded := decode(data)) is None:
        return None
    picture = Image.fromarray(decoded.pixels)
    picture.thumbnail((FACE_SIZE, FACE_SIZE))
    return picture


def _thumbnails(faces: Faces, name: str, keys: Sequence[str]) -> list[Image.Image | None]:
    if not keys:
        return []
    try:
        originals = faces.originals(name)
        files = originals.reader.read(faces.locate(name, keys))
        with ThreadPoolExecutor(faces.run.settings.workers or 4) as threads:
            return list(threads.map(partial(thumbnail, originals.preparation), files))
    except (CurationError, OSError) as error:
        # Pictures illustrate a result, and must not cost it.
        log.warning(f"No thumbnails of {name}: {error}")
        return [None] * len(keys)


def jpeg(picture: Image.Image) -> bytes:
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=80)
    return data.getvalue()
