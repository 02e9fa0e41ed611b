"""A grid of a run's selected faces, and the thumbnails that it shares with the report."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import polars as pl
from PIL import Image

from curation.arrays import FACE_SIZE
from curation.config.settings import Settings
from curation.errors import CurationError
from curation.images.decode import decode
from curation.progress import log
from curation.runs.faces import Faces
from curation.runs.privacy import IDENTITY, is_guarded, with_withheld
from curation.runs.run import Run

COLUMNS, ROWS = 8, 4


def contact_sheet(run: Run) -> bytes | None:
    """A JPEG with one face each of some selected identities. None if there is none to show."""
    if is_guarded(run) and run.settings.copy_threshold > Settings().copy_threshold:
        return None  # So lenient a run may have selected a real person's photo.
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
        for tile in thumbnails(faces, name, chosen.filter(source=name)["key"].to_list())
        if tile
    ]
    if not tiles:
        return None
    size = min(len(tiles), COLUMNS) * FACE_SIZE, -(-len(tiles) // COLUMNS) * FACE_SIZE
    sheet = Image.new("RGB", size, "white")
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % COLUMNS * FACE_SIZE, place // COLUMNS * FACE_SIZE))
    return jpeg(sheet)


def thumbnails(faces: Faces, name: str, keys: Sequence[str]) -> list[Image.Image | None]:
    """Aligned crops, or the whole picture where it has no face. None where it cannot be read."""

    def thumbnail(data: bytes | None) -> Image.Image | None:
        if not isinstance(face := originals.preparation.prepare(data), str):
            return Image.fromarray(face.pixels)
        if (decoded := decode(data)) is None:
            return None
        picture = Image.fromarray(decoded.pixels)
        picture.thumbnail((FACE_SIZE, FACE_SIZE))
        return picture

    if not keys:
        return []
    try:
        originals = faces.originals(name)
        files = originals.reader.read(faces.locate(name, keys))
        with ThreadPoolExecutor(faces.run.settings.workers or 4) as threads:
            return list(threads.map(thumbnail, files))
    except (CurationError, OSError) as error:
        # Pictures illustrate a result, and must not cost it.
        log.warning(f"No thumbnails of {name}: {error}")
        return [None] * len(keys)


def jpeg(picture: Image.Image) -> bytes:
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=80)
    return data.getvalue()
