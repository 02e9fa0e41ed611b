"""What is wrong with a generator, in sentences, gravest first."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from curation.algorithms.measures import MATCH
from curation.report.tallies import UNLABELLED, Tally, stray_matches
from curation.runs.run import Run
from curation.runs.wording import percent, plural, words

SERIOUS = 0.05
"""A fault that touches this share of a source is marked as serious."""
ALWAYS = 2.0


@dataclass(frozen=True)
class Finding:
    weight: float
    """The share of a source that it touches, or a rank on the same scale."""
    section: str
    headline: str
    detail: str

    @property
    def level(self) -> str:
        return "serious" if self.weight >= SERIOUS else "minor" if self.weight else "note"


def findings(run: Run, sources: dict[str, Tally], groups: dict[str, Tally]) -> list[Finding]:
    found = [*_references(run), *_groups(run, groups), *_budget(run)]
    for name, tally in sources.items():
        for check in (_leaks, _duplicates, _strangers, _waste, _sameness):
            found += check(run, name, tally)
    return sorted(found, key=lambda finding: -finding.weight)


def _of(count: int, total: int, noun: str) -> str:
    return f"{count:,} of {plural(total, noun)} ({percent(count, total)})"


def _references(run: Run) -> Iterator[Finding]:
    references = run.record["references"]
    if not references:
        yield Finding(
            ALWAYS,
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


def _leaks(run: Run, name: str, tally: Tally) -> Iterator[Finding]:
    if not (images := tally.images["reference_overlap"]):
        return
    sentences = [f"Overlap cost it {_of(images, tally.images.total(), 'image')}."]
    if people := tally.identities["reference_overlap"]:
        sentences.append(f"{_of(people, tally.identities.total(), 'identity')} matched as a whole.")
    if strays := stray_matches(run).filter(source=name).select(pl.len()).collect().item():
        sentences.append(f"{plural(strays, 'image')} matched inside identities that did not.")
    if copies := tally.reasons["reference_overlap", "copy_of_reference"]:
        sentences.append(f"{plural(copies, 'image')} nearly copied a reference image.")
    sentences.append("A match can be chance: curate sweep says how often a stranger would match.")
    yield Finding(ALWAYS, "overlap", f"{name} resembles real people.", " ".join(sentences))


def _duplicates(run: Run, name: str, tally: Tally) -> Iterator[Finding]:
    count, total = tally.identities["duplicate_identity"], tally.identities.total()
    if not count:
        return
    lost = run.identities.filter(source=name, status="duplicate_identity")
    winners = lost.group_by("matched_source", "matched_identity").len().collect()
    most = max(winners["len"])
    detail = f"{_of(count, total, 'identity')} went for being too near another."
    if elsewhere := winners.filter(pl.col("matched_source") != name)["len"].sum():
        detail += f" For {elsewhere:,}, that identity is in another source."
    if most >= 3:
        detail += f" {most:,} are nearest to one face, so the generator may collapse onto it."
    yield Finding(count / total, "separation", f"{name} repeats identities.", detail)


def _strangers(run: Run, name: str, tally: Tally) -> Iterator[Finding]:
    count, total = tally.images["outlier"], tally.images.total()
    if count:
        outliers = run.images.filter(source=name, status="outlier")
        touched = outliers.select(pl.col("identity").n_unique()).collect().item()
        yield Finding(
            count / total,
            "cleaning",
            f"{name} has strangers inside its identities.",
            f"{_of(count, total, 'image')} did not look like the rest of their identity, "
            f"in {_of(touched, tally.identities.total(), 'identity')}.",
        )


def _waste(run: Run, name: str, tally: Tally) -> Iterator[Finding]:
    total = tally.images.total()
    broken = [
        (count, reason)
        for (status, reason), count in tally.reasons.most_common()
        if status in ("unreadable", "no_face", "low_quality")
    ]
    if count := sum(count for count, _ in broken):
        causes = ", ".join(f"{count:,} {words(reason)}" for count, reason in broken)
        detail = f"{_of(count, total, 'image')}: {causes}."
        yield Finding(count / total, "other", f"{name} has unusable images.", detail)
    if count := tally.images["duplicate_image"]:
        detail = f"{_of(count, total, 'image')} repeated another exactly."
        yield Finding(count / total, "other", f"{name} repeats images.", detail)
    if count := tally.identities["too_few_images"]:
        yield Finding(
            count / tally.identities.total(),
            "other",
            f"{name} has identities that are too small.",
            f"{_of(count, tally.identities.total(), 'identity')} had fewer than "
            f"{plural(run.settings.min_images, 'clean image')}.",
        )


def _sameness(run: Run, name: str, tally: Tally) -> Iterator[Finding]:
    before = run.entry(name)["measures"]["before"]
    if before["uniqueness"] is not None and before["uniqueness"] < 0.5:
        yield Finding(
            SERIOUS,
            "sources",
            f"The identities of {name} are crowded.",
            f"Of {before['identities']:,}, only {before['uniqueness']:.0%} are unique at {MATCH} "
            "by this model. More identities from the same generator would add few new faces.",
        )
    yardsticks = [each["measures"]["variety"] for each in run.record["references"]]
    real = min(filter(None, yardsticks), default=0)
    if real and before["variety"] is not None and before["variety"] < real * 2 / 3:
        yield Finding(
            SERIOUS,
            "sources",
            f"The images of one identity vary little in {name}.",
            f"Their variety is {before['variety']:.2f}, against {real:.2f} for a person of the "
            "references. Sets that are too consistent train worse models.",
        )


def _groups(run: Run, groups: dict[str, Tally]) -> Iterator[Finding]:
    labelled = {name: tally.identities for name, tally in groups.items() if name != UNLABELLED}
    kept = {name: counts["selected"] for name, counts in labelled.items()}
    total = sum(kept.values())
    if total and run.settings.balance == "none" and max(kept.values()) > total / 2:
        largest = max(kept, key=kept.__getitem__)
        yield Finding(
            SERIOUS,
            "groups",
            f"Most selected identities are labelled {largest}.",
            f"{_of(kept[largest], total, 'labelled identity')}. --balance evens the groups out.",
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
                f"It lost {_of(lost, own.total(), 'identity')} as duplicates, and the other groups "
                f"{percent(others_lost, others)}. Either the generator makes fewer distinct faces "
                "of this group, or the model tells them apart less well.",
            )


def _budget(run: Run) -> Iterator[Finding]:
    counts, budget = run.record["counts"], run.settings.budget
    if spare := counts["images"]["over_budget"]:
        yield Finding(
            0,
            "funnel",
            f"There was no room for {plural(spare, 'clean image')}.",
            f"The manifest has {counts['manifest_rows']:,} rows, and the budget is {budget:,}.",
        )
