"""`curate sweep`: a run's own steps again at other thresholds, from stored embeddings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from curation.algorithms.chance import threshold_for
from curation.config.attributes import STANDARD
from curation.config.messages import validated
from curation.config.settings import Settings
from curation.decisions.extension import Extension, decisions_of
from curation.decisions.resolve import resolve
from curation.errors import InputError, suggest
from curation.pipeline.context import Context
from curation.pipeline.curate import judge
from curation.pipeline.false_alarms import COMPARISONS, UNMEASURABLE, nearest_by_chance
from curation.pipeline.limits import group_name
from curation.pipeline.overlap_check import OverlapCheck
from curation.pipeline.pool import Pool
from curation.pipeline.runner import Result
from curation.pipeline.steps.embed import embed
from curation.progress import track
from curation.runs.attributes import published_names
from curation.runs.record import Json
from curation.runs.run import Run
from curation.runs.schema import OUTCOMES
from curation.tools.reopen import reopened

THRESHOLDS = tuple(hundredths / 100 for hundredths in range(30, 71, 5))
KINDS = ("identity", "overlap", "copy", "neighbour")


def sweep(
    run: Run, vary: Sequence[str], at: Sequence[float], rate: float, overrides: Mapping[str, Any]
) -> Json:
    """Vary one threshold at a time, with the others as the run had them."""
    values, kinds = sorted(set(at or THRESHOLDS)), _kinds(run, vary)
    if not 0 < rate < 1:
        raise InputError(f"--false-alarm-rate is {rate:g}. Give a share between 0 and 1, as 0.01.")
    if (refine := run.record["refine"]) and refine["used"]:
        raise InputError(
            "This run's model was fine-tuned on what its thresholds kept, so other thresholds "
            "would need another model. Sweep a run of the recipe without refine."
        )
    with reopened(run, overrides, run.record["model"]) as context:
        own = context.settings
        trials = [
            (kind, value, validated(Settings, own.model_dump() | {f"{kind}_threshold": value}))
            for kind in kinds
            for value in _with_own(values, getattr(own, f"{kind}_threshold"))
        ]
        _require_unchanged(run, context)
        others = published_names(own)
        labels = run.identities.select("source", "identity", *STANDARD, **others).collect()
        items = {each.name: each.items for each in context.inputs.sources}
        decisions = resolve(decisions_of(run), items, f"{OUTCOMES}.parquet")
        context = replace(context, decisions=decisions, extension=Extension.stored_in(run))
        pool, context = embed(replace(context, supplied=labels))
        kept: Json = {kind: [] for kind in kinds}
        cleaned: dict[str, Any] = {}
        with track("sweep", len(trials), "thresholds") as advance:
            for kind, value, settings in trials:
                shared = {} if kind == "neighbour" else cleaned
                outcome = _outcome(pool, context.with_settings(settings), shared)
                outcome |= {"measured": run.neighbour_thresholds} if value is None else {}
                kept[kind].append({"threshold": value, "current": settings == own} | outcome)
                advance(1)
    alarms = _false_alarms(context.checks[0], values, rate) if context.checks else None
    return {
        "kept": kept,
        "false_alarms": alarms,
        "notes": _notes(run, context.margin, pool.closeness > 0, alarms),
    }


def _with_own(values: list[float], own: float | None) -> list[float | None]:
    """A threshold that the run measured is None, and comes first."""
    return [None, *values] if own is None else [*sorted({*values, own})]


def _kinds(run: Run, vary: Sequence[str]) -> list[str]:
    for kind in vary:
        if kind not in KINDS:
            raise InputError(f"There is no threshold '{kind}' to vary. {suggest(kind, KINDS)}")
        if kind in ("overlap", "copy") and not run.references:
            raise InputError(f"The run has no reference, so the {kind} threshold does nothing.")
    return list(dict.fromkeys(vary)) or (
        ["identity", "overlap"] if run.references else ["identity"]
    )


def _require_unchanged(run: Run, context: Context) -> None:
    for each in context.inputs.all:
        if each.fingerprint != run.entry(each.name)["fingerprint"]:
            raise InputError(
                f"{each.name} has changed since the run, and other thresholds need all that it "
                f"had. Curate it again, and sweep that. {run.whereabouts.origin(each.name)}"
            )


def _outcome(pool: Pool, context: Context, cleaned: dict[str, Any]) -> Json:
    """`cleaned` keeps the clean step's verdicts, for trials whose threshold it does not use."""

    def runner(name: str, work: Callable[[], Result], /) -> Result:
        if name == "clean" and not cleaned:
            cleaned[name] = work()
        return cleaned[name] if name in cleaned else work()

    try:
        verdicts = judge(pool, context, runner)
    except InputError as error:
        return {"clean": None, "selected": None, "groups": {}, "refused": str(error)}
    selected = pool.index.count(verdicts.images.with_status("selected"))
    group = verdicts.labels.select(group_name(context.settings).fill_null("unlabelled")).to_series()
    return {
        "clean": _counts(pool.index.count(verdicts.images.clean) * verdicts.identities.clean),
        "selected": _counts(selected),
        "groups": {
            name: _counts(selected[(group == name).to_numpy()])
            for name in group.filter(selected > 0).unique().sort()
        },
    }


def _false_alarms(check: OverlapCheck, thresholds: Sequence[float], rate: float) -> Json | None:
    """Each comparison's rate at each threshold, and its threshold for `rate`."""
    rates = {}
    for comparison in COMPARISONS:
        if (scores := nearest_by_chance(check, comparison)) is None:
            return None
        scores = scores + np.float32(check.margin)
        rates[comparison] = {
            "strangers": len(scores),
            "rates": [float(np.mean(scores > np.float32(each))) for each in thresholds],
            "threshold": threshold_for(scores, rate),
        }
    return {
        "people": len(check.first_image),
        "images": len(check.references.vectors),
        "thresholds": list(thresholds),
        "rate": rate,
        "checks": rates,
    }


def _counts(images: np.ndarray) -> dict[str, int]:
    return {"identities": int(np.count_nonzero(images)), "images": int(images.sum())}


def _notes(run: Run, margin: float, reduced: bool, alarms: Json | None) -> list[str]:
    notes = []
    if not run.references:
        notes.append("The run has no reference, so overlap with real people was not checked.")
    elif not alarms:
        notes.append(UNMEASURABLE)
    if run.record.get("decisions") or run.record.get("extends"):
        notes.append("The run's decisions, and any run that it extends, hold at every threshold.")
    if run.record["labeller"]:
        notes.append(
            "Groups are the run's own labels. An identity that it dropped before labelling stays "
            "unlabelled here, which under --balance also changes the totals."
        )
    if reduced:
        notes.append("Embeddings are in reduced precision, so a run's counts may differ by a few.")
    if margin:
        notes.append(f"As in the run, the overlap thresholds are lowered by {margin:.3f}.")
    return notes
