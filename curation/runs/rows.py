"""The image behind one row of a run's tables."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from PIL import Image

from curation.errors import InputError
from curation.runs.faces import Faces
from curation.runs.run import Run

COLUMNS = ("source", "key", "content_hash")
KEPT_OPEN = 4
_opened: dict[str, Faces] = {}
"""Listing a source takes seconds, and a caller comes back for the next row."""


def read_image(run: Run, row: Mapping[str, Any]) -> Image.Image:
    """The crop that the run embedded, from a file that is held to the row's hash."""
    if not all(name in row for name in COLUMNS):
        raise InputError(
            f"A row must be a dict with {', '.join(COLUMNS)}, such as Polars' row(0, named=True)."
        )
    source, key, expected = (row[name] for name in COLUMNS)
    if source not in [each["name"] for each in run.record["sources"]]:
        raise InputError(f"{run.location} has no source '{source}'. Is the row of another run?")
    name = repr((run.path, run.record["run_id"], run.record["created"], run.located))
    # Put back only on success, so that a source which has changed is listed again.
    faces = _opened.pop(name, None) or Faces(Run.open(run))
    originals = faces.originals(source)
    [data] = originals.read(faces.locate(source, [key]).with_columns(content_hash=pl.lit(expected)))
    _opened[name] = faces
    for oldest in list(_opened)[:-KEPT_OPEN]:
        _opened.pop(oldest, None)
    if isinstance(face := originals.preparation.prepare(data), str):
        raise InputError(f"{key} of {source} has no crop: its status is {face}.")
    return Image.fromarray(face.pixels)
