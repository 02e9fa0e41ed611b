"""`curate export`."""

from typing import Annotated

from cyclopts import Parameter

from curation.cli.console import show
from curation.cli.options import Json, LocateFlags, given
from curation.outputs.export.options import ExportOptions


def export(
    run: str,
    /,
    *,
    out: str,
    options: Annotated[ExportOptions, Parameter(name="*")],
    locate: LocateFlags = (),
    json: Json = False,
) -> None:
    """Write a run's images for a trainer: aligned, 112x112, with labels from 0.

    Args:
        run: The run folder.
        out: The export's folder. An earlier export there is replaced once this one succeeds.
    """
    from curation import api
    from curation.outputs.export import publish

    record = api.export(run, out, locate, **given(options))
    lines = [
        f"Exported to {out} as {record['format']}. For the trainer's config:",
        f"  num_classes = {record['num_classes']}",
        f"  num_image = {record['num_image']}",
    ]
    if real := record["real_classes"]:
        first = record["num_classes"] - real
        lines.append(f"Labels from {first} on are real people ({record['real_images']:,} images).")
    if record["occluded_images"]:
        lines.append(f"{record['occluded_images']:,} images are occluded. See {publish.TABLE}.")
    show("\n".join(lines), record, json)
