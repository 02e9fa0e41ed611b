"""`curate sweep`: a run's own steps again at other thresholds, from stored embeddings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from curation.config.messages import validated
from curation.config.recipe import Job
from curation.config.settings import Settings
from curation.datasets.embedding import count_missing
from curation.datasets.workers import Workers, open_workers
from curation.errors import InputError, suggest
from curation.pipeline import stages
from curation.pipeline.intake import Pools, embed_job, read_job
from curation.pipeline.overlap import OverlapCheck
from curation.pipeline.searches import screens_for
from curation.progress import track
from curation.runs.run import Run
from curation.runs.schema import RECORDED_FROM
from curation.tools.false_alarms import false_alarms
from curation.tools.reopen import job_of, require_same_model

THRESHOLDS = tuple(hundredths / 100 for hundredths in range(30, 71, 5))
KINDS = ("identity", "overlap", "copy", "neighbour")

Json = dict[str, Any]


def sweep(
    run: Run, vary: Sequence[str], at: Sequence[float], rate: float, overrides: Mapping[str, Any]
) -> Json:
    """Vary one threshold at a time, with the others as the run had them."""
    job = job_of(run, overrides)
    values, kinds = sorted(set(at or THRESHOLDS)), _kinds(run, vary)
    if not 0 < rate < 1:
        raise InputError(f"--false-alarm-rate is {rate:g}. Give a share between 0 and 1, as 0.01.")
    trials = {
        kind: [
            validated(Settings, job.settings.model_dump() | {f"{kind}_threshold": value})
            for value in sorted({*values, getattr(job.settings, f"{kind}_threshold")})
        ]
        for kind in kinds
    }
    kept: Json = {kind: [] for kind in kinds}
    with open_workers(job.settings) as workers:
        pools = _stored_pools(run, job, workers)
        replay = _Replay(run, pools, job.settings, workers)
        with track("sweep", sum(map(len, trials.values())), "thresholds") as advance:
            for kind in kinds:
                for settings in trials[kind]:
                    heading = {"threshold": getattr(settings, f"{kind}_threshold")}
                    heading["current"] = settings == job.settings
                    kept[kind].append(heading | replay.outcome(settings))
                    advance(1)
    alarms = false_alarms(pools, values, rate, job.settings.cache_folder)
    return {"kept": kept, "false_alarms": alarms, "notes": _notes(run, pools, alarms)}


def _kinds(run: Run, vary: Sequence[str]) -> list[str]:
    for kind in vary:
        if kind not in KINDS:
            raise InputError(f"There is no threshold '{kind}' to vary. {suggest(kind, KINDS)}")
        if kind in ("overlap", "copy") and not run.references:
            raise InputError(f"The run has no reference, so the {kind} threshold does nothing.")
    return list(dict.fromkeys(vary)) or (
        ["identity", "overlap"] if run.references else ["identity"]
    )


def _stored_pools(run: Run, job: Job, workers: Workers) -> Pools:
    if (run.record.get("refine") or {}).get("used"):
        raise InputError(
            "This run's model was fine-tuned on what its thresholds kept, so other thresholds "
            "would need another model. Sweep a run of the recipe without refine."
        )
    intake = read_job(job, workers, labels=False)
    require_same_model(run.record["model"], intake.model.fingerprint if intake.model else None)
    inputs = intake.sources + intake.references
    for each in inputs:
        if each.fingerprint != run.entry(each.dataset.name)["fingerprint"]:
            raise InputError(
                f"{each.dataset.path} has changed since the run. Curate it again, and sweep that."
            )
    if intake.model and (missing := count_missing(inputs, intake.model, job.settings, workers)):
        raise InputError(
            f"The store in {job.settings.cache_folder} lacks {missing:,} of the run's embeddings, "
            "and sweep embeds nothing. Pass the run's store as --cache, or let `curate verify` "
            "embed them again."
        )
    return embed_job(intake, workers)


@dataclass
class _Replay:
    """The stages of `rounds.run_round`, reusing whatever a trial's threshold does not touch."""

    run: Run
    pools: Pools
    settings: Settings
    workers: Workers

    def outcome(self, settings: Settings) -> Json:
        pools, own = self.pools, self.settings
        limit = settings.overlap_threshold - pools.margin
        screens = [replace(screen, threshold=limit) for screen in self._screens]
        if settings.copy_threshold != own.copy_threshold or limit < self._searched_from:
            screens = screens_for(pools, settings, self.workers)
        state = self._cleaned
        if settings.neighbour_threshold != own.neighbour_threshold:
            state = stages.clean(pools.sources, settings)
        state = stages.de_overlap(replace(state, settings=settings, labels=self._labels), screens)
        try:
            selection = stages.sample(stages.separate(state, pools.margin), screens)
        except InputError as error:
            return {"clean": None, "selected": None, "groups": {}, "refused": str(error)}

        count = pools.sources.groups.count
        selected = count(selection.chosen)
        selected[selection.held_out] = 0
        by_group = (
            self._labels.select(group=pl.col("ethnicity").fill_null("unlabelled"))
            .with_columns(images=selected)
            .sort("group")
            .partition_by("group")
        )
        return {
            "clean": _counts(count(selection.images.open) * selection.identities.open),
            "selected": _counts(selected),
            "groups": {
                rows["group"][0]: _counts(rows["images"].to_numpy())
                for rows in by_group
                if rows["images"].sum()
            },
        }

    @cached_property
    def _cleaned(self) -> stages.State:
        return stages.clean(self.pools.sources, self.settings)

    @cached_property
    def _screens(self) -> list[OverlapCheck]:
        return screens_for(self.pools, self.settings, self.workers)

    @cached_property
    def _searched_from(self) -> float:
        return min(RECORDED_FROM, self.settings.overlap_threshold - self.pools.margin)

    @cached_property
    def _labels(self) -> pl.DataFrame:
        on = ["source", "identity"]
        labels = self.run.identities.select(*on, "ethnicity", "gender").collect()
        return self.pools.sources.identities.join(labels, on, how="left", maintain_order="left")


def _counts(images: np.ndarray) -> dict[str, int]:
    return {"identities": int(np.count_nonzero(images)), "images": int(images.sum())}


def _notes(run: Run, pools: Pools, alarms: Json | None) -> list[str]:
    notes = []
    if not run.references:
        notes.append("The run has no reference, so overlap with real people was not checked.")
    elif not alarms:
        notes.append("False-alarm rates need a reference with the identities of several people.")
    else:
        notes.append("A person listed twice in the references counts as a false alarm.")
    if run.record["labeller"]:
        notes.append(
            "Groups are the run's own labels. An identity that it dropped before labelling stays "
            "unlabelled here, which under --balance also changes the totals."
        )
    if pools.margin:
        notes.append(f"As in the run, each threshold is lowered by a margin of {pools.margin:.3f}.")
    return notes
