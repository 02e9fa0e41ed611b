"""What a run's files say of people's decisions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from curation.arrays import Ints, Mask
from curation.decisions.decision import ACTIONS, NOT_APPLIED
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Verdicts
from curation.progress import log
from curation.runs.reasons import Reason
from curation.runs.record import DecisionsRecord, RunRecord
from curation.runs.schema import OUTCOMES, TABLES, WAIVERS
from curation.runs.wording import plural

LINES_LOGGED = 10


def identity_decisions(pool: Pool) -> pl.Series:
    marks = pool.rulings.identities
    return _first_of(keep=marks.kept, drop=marks.dropped, merge=marks.regrouped)


def image_decisions(pool: Pool, rows: Ints) -> pl.DataFrame:
    """An image without a decision of its own shows its identity's drop or merge."""
    own, whole = pool.rulings.images[rows], pool.rulings.identities
    came_as, owner = pool.as_listed.index.owner[pool.origin[rows]], pool.index.owner[rows]
    decision = _first_of(
        keep=own.kept,
        drop=own.dropped | whole.dropped[owner],
        move=own.regrouped,
        merge=came_as != owner,
    )
    moved_from = pl.when(pl.Series(came_as != owner)).then(pool.identities["identity"][came_as])
    return pl.select(decision=decision, moved_from=moved_from)


def outcomes(folder: Path, decisions: pl.DataFrame) -> pl.DataFrame:
    """A decision to keep is applied only if the tables in `folder` have its subject selected."""
    fates = [_scan(folder, "identities").with_columns(key=None), _scan(folder, "images")]
    # A moved image is listed under another identity, so its key alone names it.
    subject = pl.when(pl.col("key").is_null()).then("identity").alias("whole")
    statuses = pl.concat(
        each.select("source", pl.col("key").cast(pl.String), subject, "status") for each in fates
    )
    rows = decisions.lazy().with_columns(subject)
    rows = rows.join(
        statuses, on=["source", "key", "whole"], how="left", nulls_equal=True, maintain_order="left"
    )
    found = (
        pl.when((pl.col("action") != "keep") | (pl.col("status") == "selected"))
        .then(pl.lit("applied"))
        .when(pl.col("note").is_null(), status="reference_overlap")
        .then(pl.lit("needs_note"))
        .otherwise(pl.lit("blocked"))
    )
    table = rows.with_columns(pl.col("outcome").fill_null(found)).collect()
    for outcome, why in NOT_APPLIED.items():
        # By line, since a leaked identity may bear a real person's name.
        if lines := sorted(table.filter(outcome=outcome)["line"]):
            listed = ", ".join(map(str, lines[:LINES_LOGGED])) + " and more" * (
                len(lines) > LINES_LOGGED
            )
            log.warning(f"Decisions not applied, line{'s' * (len(lines) > 1)} {listed}: {why}.")
    return table


def waivers(pool: Pool, verdicts: Verdicts, context: Context) -> pl.DataFrame:
    """The waivers that the manifest needs. They name a reference, and never its person."""
    images, identities = (f.with_status("selected") for f in (verdicts.images, verdicts.identities))
    names, rows = pool.identities.select("source", "identity"), []
    needed = [
        each
        for each in verdicts.waivers.values()
        if (images[each.image] if each.image >= 0 else identities[each.identity])
        and (each.reason.against == "references" or identities[each.match])
    ]
    keys = pool.column("key", np.array([each.image for each in needed], np.int64))
    for each, key in zip(needed, keys, strict=True):
        if each.reason.against == "sources":
            match = names.row(each.match)
        else:
            real = context.checks[0].references
            match = real.identities["source"][int(real.index.owner[each.match])], None
        found = each.reason.name.lower(), float(each.score), each.threshold
        rows.append((*names.row(each.identity), key if each.image >= 0 else None, *found, *match))
    schema = dict(list(TABLES[WAIVERS].items())[:-2])
    return pl.DataFrame(rows, schema, orient="row").sort(pl.all())


def count_decisions(folder: Path) -> DecisionsRecord:
    decisions, waived = (_scan(folder, name).collect() for name in (OUTCOMES, WAIVERS))
    real = [each.name.lower() for each in Reason.giving("reference_overlap")]
    overlaps = waived.filter(pl.col("reason").is_in(real))
    return {
        "applied": {a: decisions.filter(action=a, outcome="applied").height for a in ACTIONS},
        "not_applied": {name: decisions.filter(outcome=name).height for name in NOT_APPLIED},
        "waived": {
            "overlapping_identities": overlaps["key"].null_count(),
            "overlapping_images": overlaps["key"].count(),
            "pairs": waived.height - overlaps.height,
        },
    }


def decision_notes(record: RunRecord) -> Iterator[str]:
    if not (counts := record.get("decisions")):
        return
    if applied := [f"{count:,} {action}" for action, count in counts["applied"].items() if count]:
        yield f"People's decisions were applied: {', '.join(applied)}."
    for outcome, count in counts["not_applied"].items():
        if count:
            yield f"{plural(count, 'decision')} could not be applied: {NOT_APPLIED[outcome]}."
    identities, images, pairs = counts["waived"].values()
    if identities or images:
        yield (
            f"Overlap with a real person was waived for {plural(identities, 'identity')} and "
            f"{plural(images, 'image')} in the manifest."
        )
    if pairs:
        yield f"Separation was waived for {plural(pairs, 'pair')} declared to be two people."


def _first_of(**masks: Mask) -> pl.Series:
    """For each row, the name of the first mask that holds, or null."""
    return pl.Series([*masks, None]).gather(np.select(list(masks.values()), range(len(masks)), -1))


def _scan(folder: Path, name: str) -> pl.LazyFrame:
    return pl.scan_parquet(folder / f"{name}.parquet", glob=False, hive_partitioning=False)
