"""Why an image could not be read, as the name of a reason."""

import polars as pl

from curation.datasets.reading import IMAGES_PER_READ
from curation.images.decode import is_too_large
from curation.sources import Reader
from curation.sources.kinds import HEAD_BYTES, magic_kind
from curation.sources.listing import MAX_IMAGE_BYTES
from curation.sources.storage import DANGLING, MISSING


def why_unreadable(reader: Reader, rows: pl.DataFrame) -> list[str]:
    """For rows of a listing that failed to decode. It reads them again."""
    sizes = rows["size"] if "size" in rows else [0] * rows.height
    files = (data for part in rows.iter_slices(IMAGES_PER_READ) for data in reader.read(part))
    return list(map(_why, sizes, files))


def _why(size: int, data: bytes | None) -> str:
    if size > MAX_IMAGE_BYTES or (data and is_too_large(data)):
        return "too_large"
    if data is None:
        return {DANGLING: "dangling_link", MISSING: "missing_file"}.get(size, "unreadable")
    return "cut_off_or_damaged" if magic_kind(data[:HEAD_BYTES]) == "image" else "not_an_image"
