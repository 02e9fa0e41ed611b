"""A run in a few lines of text."""

from curation.runs.reasons import DROPPED
from curation.runs.record import RunRecord
from curation.runs.run import Run
from curation.runs.schema import REPORT


def funnel(record: RunRecord) -> list[tuple[str, int, int]]:
    """(what, images, identities): what came in, what each check dropped, and what is left."""
    images, identities = record["counts"]["images"], record["counts"]["identities"]
    rows = [("input", sum(images.values()), sum(identities.values()))]
    for status in (*DROPPED, "held_out", "over_budget", "selected"):
        if images.get(status) or identities.get(status) or status == "selected":
            rows.append((status, images[status], identities[status]))
    return rows


def summarise(run: Run) -> str:
    record = run.record
    lines = [f"{'':<20}{'images':>12}{'identities':>12}"]
    lines += [f"{what:<20}{images:>12,}{people:>12,}" for what, images, people in funnel(record)]
    each = record["counts"]["images_per_identity"]
    lines += ["", f"Images per identity: {each['min']} to {each['max']}, median {each['median']:g}"]
    for source in record["sources"]:
        lines.append(
            f"Source {source['name']}: {source['selected_images']:,} of {source['images']:,} "
            f"images, {source['selected_identities']:,} of {source['identities']:,} identities, "
            f"{source['share']:.0%} of the manifest"
        )
    for reference in record["references"]:
        lines.append(
            f"Reference {reference['name']}: {reference['images']:,} images of "
            f"{reference['identities']:,} people, {reference['failed']:,} unusable"
        )
    groups = record["counts"]["groups"]
    if set(groups) != {"unlabelled"}:
        counts = ", ".join(f"{name} {group['identities']:,}" for name, group in groups.items())
        lines.append(f"Identities by group: {counts}")
    lines += [f"Note: {note}" for note in record["notes"]]
    manifest = run.location / "manifest.parquet"
    lines += ["", f"Manifest: {manifest}", f"Report:   {run.path / REPORT}"]
    return "\n".join(lines)
