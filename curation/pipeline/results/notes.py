"""The caveats that every summary of a run repeats."""

from collections.abc import Iterator

import polars as pl

from curation.algorithms.chance import unique_share
from curation.config.attributes import STANDARD
from curation.pipeline.results.chance import TOLERABLE
from curation.pipeline.results.decided import decision_notes
from curation.pipeline.results.extended import extension_notes
from curation.runs.attributes import published_group, published_name
from curation.runs.run import Run
from curation.runs.wording import about, plural


def notes(run: Run) -> Iterator[str]:
    record = run.record
    if record["preview"]:
        yield "This is a PREVIEW of random identities, not a training set. With 95% intervals:"
        for rate in record["preview"]:
            yield "{status}: {rate:.1%} of {of} ({low:.1%} to {high:.1%}).".format(**rate)
        yield "Duplicates grow with the set, so the whole will have a larger share of them."
    if record["drawn"]:
        yield "These faces are drawn, and they and their model are for demonstration only."
    if not record["references"]:
        yield "No reference was given, so overlap with real people was not checked."
    yield from decision_notes(record)
    yield from extension_notes(record)
    for each in record["references"]:
        if each["strays"]:
            yield (
                f"{each['strays']:,} of the {each['images']:,} images of {each['name']} are unlike "
                "the rest of their identity, so each was checked as a person of its own."
            )
    tables = [e for e in record["sources"] + record["references"] if e["table"] is not None]
    if unnamed := [e["name"] for e in tables if not (e["table"] or {}).get("model_fingerprint")]:
        yield about(unnamed, "The table {}", "Each of the tables {}") + (
            " names no model. It is taken to come from the same model as the rest, whose width "
            "it has."
        )
    yield from _unlabelled(run)
    if refined := record["refine"]:
        outcome = (
            "was used" if refined["used"] else "scores worse, so the first round's result stands"
        )
        scores = "{accuracy_before:.4f}, then {accuracy_after:.4f}".format(**refined)
        yield f"The fine-tuned model {outcome} (validation accuracy {scores})."
    yield from _chance(run)
    if record["margin"] and record["references"]:
        yield _margin(run)
    if run.settings.balance != "none":
        yield from _balance(run)


def _unlabelled(run: Run) -> Iterator[str]:
    settings = run.settings
    for name in settings.attributes:
        origin = f"{published_name(name)}_origin"
        labelled = run.identities.drop_nulls(origin).select("source").unique().collect()
        causes: dict[str, list[str]] = {}
        for each in run.record["sources"]:
            if each["name"] not in labelled["source"]:
                cause = "no images to label" if each["table"] is not None else "no model for them"
                if settings.labeller == "none" and each["table"] is None:
                    cause = "the labeller is off"
                causes.setdefault(cause, []).append(each["name"])
        for cause, sources in causes.items():
            yield (
                about(sources, "{} has", "{} have") + f" no labels and {cause}, so {name} is null."
            )


def _margin(run: Run) -> str:
    own = run.settings
    limit = (
        pl.when(reason="copy_of_reference")
        .then(own.copy_threshold)
        .otherwise(own.overlap_threshold)
    )
    identities, images = (
        table.filter(pl.col("score") <= limit, status="reference_overlap")
        .select(pl.len())
        .collect()
        .item()
        for table in (run.identities, run.images)
    )
    return (
        f"A table is in reduced precision, so the overlap thresholds were lowered by "
        f"{run.record['margin']:.3f} to be safe. That cost {plural(identities, 'identity')} and "
        f"{plural(images, 'image')}. A table embedded with --precision fp32 loses none."
    )


def _chance(run: Run) -> Iterator[str]:
    chance, settings = run.record["chance"], run.settings
    overlap = chance["overlap"]
    if overlap and overlap["identities"] > TOLERABLE and not settings.false_alarm_rate:
        yield (
            f"By chance alone, {overlap['identities']:.1%} of strangers match a person of these "
            f"references at {settings.overlap_threshold:g}. At --overlap-threshold "
            f"{overlap['threshold']:g} that falls to {TOLERABLE:.0%}. "
            "--false-alarm-rate sets the threshold for any share."
        )
    lost = 1 - unique_share(run.record["separation"]["candidates"], chance["duplicate_pairs"])
    if chance["pairs_measured_on"] == "references" and lost > TOLERABLE:
        yield (
            f"By chance alone, {lost:.1%} of so many strangers would go as duplicates at "
            f"{settings.identity_threshold:g}. At --identity-threshold "
            f"{chance['identity_threshold']:g} that falls to {TOLERABLE:.0%}."
        )


def _balance(run: Run) -> Iterator[str]:
    groups = run.table("shortfall").collect()

    def listed(column: str) -> str:
        wanted = groups.filter(pl.col(column) > 0).select("group", column)
        return ", ".join(f"{count:,} {group}" for group, count in wanted.iter_rows())

    if scarce := groups.filter("limiting")["group"].to_list():
        yield (
            f"The scarcity of {' and '.join(scarce)} caps the other groups. To even them out, "
            f"generate more identities: {listed('generate_to_level')}."
        )
    if listed("identities_to_generate"):
        yield f"To fill the budget, at the yield seen, generate {listed('identities_to_generate')}."
    settings = run.settings
    outside = run.identities.filter(
        pl.col("status").is_in(["selected", "over_budget"]),
        ~published_group(settings).is_in(groups["group"].to_list()).fill_null(False),
    ).collect()
    if outside.height:
        yield (
            f"{outside.height:,} clean identities are unlabelled or in no balanced group, and "
            f"{outside.filter(status='selected').height:,} of them are in the manifest."
        )
    for name in settings.attributes:
        if lacking := outside[published_name(name)].null_count():
            yield f"{lacking:,} of those have no {name}. A labels file can give it."
        if name not in STANDARD:
            yield from _varying(run, name)


def _varying(run: Run, attribute: str) -> Iterator[str]:
    values = run.manifest.group_by("label").agg(n=pl.col(published_name(attribute)).n_unique())
    if count := values.filter(pl.col("n") > 1).collect().height:
        yield (
            f"The {attribute} varies within {plural(count, 'identity')}. Each is balanced by its "
            "commonest, so the manifest's rows, which have their own, are less even."
        )
