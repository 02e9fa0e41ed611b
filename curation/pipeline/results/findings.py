"""A run's findings: what is wrong with its sources, in sentences, gravest first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from curation.algorithms.chance import is_beyond_chance
from curation.pipeline.results.faults import FAULTS, GRAVEST, SERIOUS, Finding, Sources, of
from curation.report.tallies import UNLABELLED, Tally, tallies
from curation.runs.reasons import NOT_LOOKED_AT, Reason
from curation.runs.record import FindingRecord
from curation.runs.run import Run
from curation.runs.wording import percent, plural


def findings(run: Run) -> list[FindingRecord]:
    sources, groups = tallies(run)
    for tally in (*sources.values(), *groups.values()):
        del tally.images[NOT_LOOKED_AT], tally.identities[NOT_LOOKED_AT]
    sources = {name: tally for name, tally in sources.items() if tally.images}
    found = [
        *_preview(run),
        *_references(run),
        *_groups(run, groups),
        *_limits(run, sources),
        *_faults(run, sources),
    ]
    return [
        {
            "severity": _severity(each),
            "text": f"{each.headline} {each.detail}",
            "headline": each.headline,
            "section": each.section,
        }
        for each in sorted(found, key=lambda finding: -finding.weight)
    ]


def _severity(finding: Finding) -> Literal["serious", "minor", "note"]:
    return "serious" if finding.weight >= SERIOUS else "minor" if finding.weight else "note"


def _faults(run: Run, sources: dict[str, Tally]) -> Iterator[Finding]:
    """Sources that have one fault equally badly share a finding."""
    for fault in FAULTS:
        alike: dict[str, dict[str, Finding]] = defaultdict(dict)
        for name, tally in sources.items():
            if found := fault(Sources(run, [name], tally)):
                alike[_severity(found)][name] = found
        for group in alike.values():
            first, *others = group.values()
            together = _total([sources[name] for name in group])
            yield (fault(Sources(run, list(group), together)) or first) if others else first


def _total(tallies: list[Tally]) -> Tally:
    return Tally(
        *(
            sum(counts, Counter())
            for counts in zip(*(vars(t).values() for t in tallies), strict=True)
        )
    )


def _preview(run: Run) -> Iterator[Finding]:
    if run.settings.preview:
        detail = "Run again without --preview for one."
        yield Finding(GRAVEST, "funnel", "This is a preview, not a training set.", detail)


def _references(run: Run) -> Iterator[Finding]:
    references = run.record["references"]
    if not references:
        yield Finding(
            GRAVEST,
            "overlap",
            "Overlap with real people was not checked.",
            "Generators can reproduce the people they learned from. Pass the generator's "
            "training set and your benchmarks as --reference.",
        )
    elif not run.record["counts"]["images"]["reference_overlap"]:
        yield Finding(
            0,
            "overlap",
            f"Nothing was over a threshold against {', '.join(r['name'] for r in references)}.",
            "That holds for these references, this model and these thresholds only.",
        )
    for each in references:
        if failed := each["failed"]:
            yield Finding(
                failed / each["images"],
                "overlap",
                f"The reference {each['name']} has {plural(failed, 'unusable image')}.",
                "Overlap with those would go unseen.",
            )


def _groups(run: Run, groups: dict[str, Tally]) -> Iterator[Finding]:
    labelled = {name: tally.identities for name, tally in groups.items() if name != UNLABELLED}
    kept = {name: counts["selected"] for name, counts in labelled.items()}
    total = sum(kept.values())
    if run.settings.balance == "none" and is_beyond_chance(
        max(kept.values(), default=0), total / 4
    ):
        largest = max(kept, key=kept.__getitem__)
        yield Finding(
            SERIOUS,
            "groups",
            f"Most selected identities are labelled {largest}.",
            f"{of(kept[largest], total, 'labelled identity')}. --balance evens the groups out.",
        )
    for name, own in labelled.items():
        rest = [counts for other, counts in labelled.items() if other != name]
        lost, others = own["duplicate_identity"], sum(counts.total() for counts in rest)
        others_lost = sum(counts["duplicate_identity"] for counts in rest)
        if lost >= 10 and others and lost / own.total() > 2 * others_lost / others:
            yield Finding(
                lost / own.total(),
                "groups",
                f"Separation falls hardest on the {name} group.",
                f"It lost {of(lost, own.total(), 'identity')} as duplicates, and the other groups "
                f"{percent(others_lost, others)}. Either the generator makes fewer distinct faces "
                "of this group, or the model tells them apart less well.",
            )


def _limits(run: Run, sources: dict[str, Tally]) -> Iterator[Finding]:
    reasons, rows = _total(list(sources.values())).reasons, run.record["counts"]["manifest_rows"]
    for reason in Reason.giving("over_budget"):
        if count := reasons["over_budget", reason.name.lower()]:
            yield Finding(
                0,
                "funnel",
                f"{plural(count, 'clean image')} stayed out: {reason.text.partition(', but ')[2]}",
                f"The manifest has {rows:,} rows, and the budget is {run.settings.budget:,}.",
            )
