"""What run.json says: settings, lineage and counts."""

from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import polars as pl

from curation.config.settings import Settings
from curation.datasets.loaded import LoadedDataset
from curation.labels import Labeller
from curation.pipeline.context import Context
from curation.pipeline.results.chance import measure_chance
from curation.pipeline.results.decided import count_decisions
from curation.pipeline.results.extended import count_extension
from curation.pipeline.results.findings import findings
from curation.pipeline.results.notes import notes
from curation.pipeline.results.preview import rates
from curation.pipeline.verdicts import Verdicts
from curation.report.evidence import Evidence
from curation.runs.attributes import published_group
from curation.runs.content import people_fingerprint
from curation.runs.reasons import STATUSES
from curation.runs.record import Counts, DatasetRecord, Json, RunRecord
from curation.runs.run import Run
from curation.runs.schema import FORMAT_VERSION


def make_record(
    folder: Path, verdicts: Verdicts, context: Context, evidence: Evidence
) -> RunRecord:
    """Counts come from the files in `folder`, so they cannot disagree with them."""
    job, model = context.job, context.inputs.model
    identities = pl.read_parquet(folder / "identities.parquet", glob=False)
    kept = identities.filter(status="selected")

    def described(each: LoadedDataset) -> DatasetRecord:
        return {
            "name": each.name,
            "path": job.recorded(each.declared.path),
            "align": each.declared.align,
            "colours": each.declared.colours,
            "identity_depth": each.declared.identity_depth,
            "kind": each.kind,
            "fingerprint": each.fingerprint,
            "images": each.items.height,
            "identities": each.items.select(pl.coalesce("identity", "key").n_unique()).item(),
            "newly_embedded": each.newly_embedded,
            "close_calls": each.close_calls,
            "preparation": each.originals.preparation.model_dump() if each.originals else None,
            "table": each.table,
            "runtimes": each.embeddings.runtimes,
            "measures": evidence.measures[each.name],
        }

    def source(each: LoadedDataset) -> DatasetRecord:
        selected = kept.filter(source=each.name)["selected_images"]
        return {
            **described(each),
            "selected_images": int(selected.sum()),
            "selected_identities": len(selected),
            "share": int(selected.sum()) / int(kept["selected_images"].sum()),
            "neighbour_threshold": verdicts.cleaning_thresholds[each.name]["neighbour_threshold"],
            "stranger_cut": verdicts.cleaning_thresholds[each.name]["stranger_cut"],
        }

    def reference(number: int, each: LoadedDataset) -> DatasetRecord:
        check = context.checks[0]
        strays = check.references.index.count(check.strays)[check.references.dataset_of == number]
        return {
            **described(each),
            "failed": each.failures[0],
            "strays": int(strays.sum()),
            "people_fingerprint": people_fingerprint(each.items),
        }

    settings = job.settings.model_dump(mode="json")
    record: RunRecord = {
        "format_version": FORMAT_VERSION,
        "run_id": context.run_id,
        "recipe": job.name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "version": version("face-curation"),
        "written_in": str(folder.parent),
        "drawn": job.drawn,
        "settings": settings | {"model": job.recorded(job.settings.model)},
        "gates": job.gates.model_dump(),
        "model": model.describe() | {"path": job.recorded(str(model.path))} if model else None,
        "labeller": _labeller(context.labellers) if context.labellers else None,
        "refine": context.refined,
        "margin": context.margin,
        "overlap_checked": bool(context.checks),
        "chance_similarity": evidence.chance,
        "sources": [source(each) for each in context.inputs.sources],
        "references": [reference(*each) for each in enumerate(context.inputs.references)],
        "separation": verdicts.separation,
        "counts": _counts(folder, identities, job.settings),
        "decisions": count_decisions(folder) if context.decisions.height else None,
        "extends": count_extension(folder, context.extension) if context.extension else None,
        "chance": measure_chance(verdicts, context),
        "findings": [],
        "notes": [],
        "seconds": {},
    }
    record["preview"] = rates(Run(folder, record)) if job.settings.preview else None
    record["notes"] = list(notes(Run(folder, record)))
    record["findings"] = findings(Run(folder, record))
    return record


def _labeller(labellers: Mapping[str, Labeller]) -> Json:
    return {
        "name": ", ".join(dict.fromkeys(each.name for each in labellers.values())),
        "fingerprint": ", ".join(each.fingerprint for each in labellers.values()),
        "attributes": list(labellers),
    }


def _counts(folder: Path, identities: pl.DataFrame, settings: Settings) -> Counts:
    kept = identities.filter(status="selected")
    sizes = kept["selected_images"]
    groups = kept.group_by(published_group(settings).fill_null("unlabelled").alias("group")).agg(
        pl.len(), pl.col("selected_images").sum()
    )
    return {
        "images": _by_status(pl.scan_parquet(folder / "images.parquet", glob=False)),
        "identities": _by_status(identities.lazy()),
        "manifest_rows": int(sizes.sum()) + kept.height * settings.repeat_central,
        "images_per_identity": {"min": sizes.min(), "median": sizes.median(), "max": sizes.max()},
        "groups": {
            name: {"identities": people, "images": images}
            for name, people, images in sorted(groups.rows())
        },
    }


def _by_status(table: pl.LazyFrame) -> dict[str, int]:
    return dict.fromkeys(STATUSES, 0) | dict(table.group_by("status").len().collect().iter_rows())
