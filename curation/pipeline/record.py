"""What run.json says: settings, lineage, counts, and the notes that every summary repeats."""

from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from curation.config.recipe import Gates
from curation.config.settings import Settings
from curation.datasets.embedding import Embedded
from curation.datasets.reading import Images, Table
from curation.pipeline.intake import Intake, Pools, reference_failures
from curation.pipeline.stages import State, group_name
from curation.runs.schema import FORMAT_VERSION, STATUSES

Record = dict[str, Any]


def make_record(intake: Intake, pools: Pools, state: State, folder: Path) -> Record:
    """Counts come from the files in `folder`, so they cannot disagree with them."""
    job, model, labeller = intake.job, intake.model, intake.labeller
    identities = pl.read_parquet(folder / "identities.parquet", glob=False)
    images = pl.scan_parquet(folder / "images.parquet", glob=False)
    kept = identities.filter(status="selected")
    sizes, total = kept["selected_images"], int(kept["selected_images"].sum())

    def path(location: str) -> str:
        """What lies inside the run moves with it."""
        inside = Path(location).is_relative_to(folder)
        return Path(location).relative_to(folder).as_posix() if inside else location

    def source(part: Embedded) -> Record:
        name = part.input.dataset.name
        selected = kept.filter(source=name)["selected_images"]
        return _dataset(part) | {
            "path": path(part.input.dataset.path),
            "selected_images": selected.sum(),
            "selected_identities": len(selected),
            "share": int(selected.sum()) / total,
            "stranger_cut": state.stranger_cuts[name],
        }

    strays = pools.references.groups.count(pools.references.strays)
    references = [
        _dataset(part)
        | {
            "path": path(part.input.dataset.path),
            "failed": reference_failures(part)[0],
            "strays": int(strays[pools.references.part_of == n].sum()),
        }
        for n, part in enumerate(pools.references.parts)
    ]
    groups = kept.group_by(pl.col("ethnicity").fill_null("unlabelled")).agg(
        identities=pl.len(), images=pl.col("selected_images").sum()
    )
    settings = job.settings.model_dump(mode="json")
    return {
        "format_version": FORMAT_VERSION,
        "run_id": intake.run_id,
        "recipe": job.name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "version": version("face-curation"),
        "drawn": job.drawn,
        "settings": settings | {"model": path(job.settings.model)},
        "gates": job.gates.model_dump(),
        "model": model and model.describe() | {"path": path(str(model.path))},
        "labeller": labeller and {"name": labeller.name, "fingerprint": labeller.fingerprint},
        "refine": intake.refined,
        "margin": pools.margin,
        "overlap_checked": bool(references),
        "sources": [source(part) for part in pools.sources.parts],
        "references": references,
        "separation": state.separation,
        "counts": {
            "images": _by_status(images),
            "identities": _by_status(identities.lazy()),
            "manifest_rows": total + kept.height * job.settings.repeat_central,
            "images_per_identity": {
                "min": sizes.min(),
                "median": sizes.median(),
                "max": sizes.max(),
            },
            "groups": {row.pop("ethnicity"): row for row in groups.sort("ethnicity").to_dicts()},
        },
        "notes": _notes(intake, pools, identities)
        + _balance_notes(job.settings, identities, folder),
    }


def broken_gates(gates: Gates, record: Record) -> list[str]:
    images, broken = record["counts"]["images"], []
    identities = record["counts"]["identities"]["selected"]
    if gates.min_identities and identities < gates.min_identities:
        broken.append(f"min_identities is {gates.min_identities:,}, and it has {identities:,}")
    for gate, statuses in (
        ("max_overlap", ["reference_overlap"]),
        ("max_unreadable", ["unreadable", "no_face"]),
    ):
        share = sum(images[status] for status in statuses) / sum(images.values())
        if (limit := getattr(gates, gate)) is not None and share > limit:
            broken.append(f"{gate} is {limit:g}, and its share of such images is {share:.4f}")
    return broken


def _dataset(part: Embedded) -> Record:
    each = part.input
    return each.dataset.model_dump() | {
        "kind": each.kind,
        "fingerprint": each.fingerprint,
        "images": each.items.height,
        "identities": each.items.select(pl.coalesce("identity", "key").n_unique()).item(),
        "newly_embedded": part.new,
        "preparation": each.preparation.model_dump() if isinstance(each, Images) else None,
        "table": each.metadata if isinstance(each, Table) else None,
        "runtimes": part.stored.runtimes,
    }


def _by_status(table: pl.LazyFrame) -> dict[str, int]:
    return dict.fromkeys(STATUSES, 0) | dict(table.group_by("status").len().collect().iter_rows())


def _notes(intake: Intake, pools: Pools, identities: pl.DataFrame) -> list[str]:
    notes = []
    if intake.job.drawn:
        notes.append("These faces are drawn, and they and their model are for demonstration only.")
    if not intake.references:
        notes.append("No reference was given, so overlap with real people was not checked.")
    strays = pools.references.groups.count(pools.references.strays)
    for number, reference in enumerate(intake.references):
        if count := int(strays[pools.references.part_of == number].sum()):
            notes.append(
                f"{count:,} of the {reference.items.height:,} images of {reference.dataset.name} "
                "are unlike the rest of their identity, so each was checked as a person of its own."
            )
    for table in intake.sources + intake.references:
        if isinstance(table, Table) and not table.metadata.get("model_fingerprint"):
            notes.append(
                f"The table {table.dataset.name} names no model. It is taken to come from the same "
                "model as the rest, whose width it has."
            )
    for source in intake.sources:
        labels = identities.filter(source=source.dataset.name)
        if labels["ethnicity_origin"].is_null().all():
            cause = "no images to label" if isinstance(source, Table) else "the labeller is off"
            notes.append(f"{source.dataset.name} has no labels and {cause}, so ethnicity is null.")
    if refined := intake.refined:
        outcome = (
            "was used" if refined["used"] else "scores worse, so the first round's result stands"
        )
        scores = "{accuracy_before:.4f}, then {accuracy_after:.4f}".format(**refined)
        notes.append(f"The fine-tuned model {outcome} (validation accuracy {scores}).")
    if pools.margin:
        notes.append(
            f"Embeddings are in reduced precision, so thresholds were lowered by "
            f"{pools.margin:.3f} for the promises to hold in float32 too."
        )
    return notes


def _balance_notes(settings: Settings, identities: pl.DataFrame, folder: Path) -> list[str]:
    if settings.balance == "none":
        return []
    short = pl.read_parquet(folder / "shortfall.parquet", glob=False).filter(
        pl.col("identities_short") > 0
    )
    notes = [
        "The group {group} is {images_short:,} images and {identities_short:,} identities short "
        "of its share. At the yield seen, generate {identities_to_generate:,} more.".format(**row)
        for row in short.iter_rows(named=True)
    ]
    standing = identities.filter(pl.col("status").is_in(["selected", "over_budget"]))
    outside = standing.filter(
        ~group_name(settings).is_in(list(settings.group_shares)).fill_null(False)
    )
    if outside.height:
        notes.append(
            f"{outside.height:,} clean identities are unlabelled or in no balanced group, and "
            f"{outside.filter(status='selected').height:,} of them are in the manifest."
        )
    return notes
