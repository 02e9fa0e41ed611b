"""`curate embed`."""

from curation.cli.console import show
from curation.cli.options import EmbedFlags, Json, given


def embed(source: str, /, *, out: str, json: Json = False, settings: EmbedFlags = None) -> None:
    """Write a source's embeddings as a table, which later runs take without a model.

    Args:
        source: A folder, an archive or a RecordIO pack of images.
        out: The Parquet file to write.
    """
    from curation import api

    result = api.embed(source, out, **given(settings))
    text = (
        "Wrote {rows:,} embeddings of {images:,} images to {path}. {newly_embedded:,} were new, "
        "{unreadable:,} are unreadable and {no_face:,} show no face."
    )
    show(text.format(**result), result, json)
