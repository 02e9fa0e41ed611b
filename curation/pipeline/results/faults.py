"""What can be wrong with some sources. A count that chance explains is only a note."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from curation.algorithms.chance import FACTOR, is_beyond_chance, unique_share
from curation.algorithms.measures import MATCH
from curation.pipeline.false_alarms import SAME_PERSON, UNMEASURABLE
from curation.report.tallies import Tally, stray_matches
from curation.runs.run import Run
from curation.runs.wording import about, percent, plural, words

SERIOUS = 0.05
"""A fault that touches this share of a source is serious."""
GRAVEST = 2.0


class Finding(NamedTuple):
    weight: float
    """The share of a source that it touches, or a rank on the same scale. 0 for a note."""
    section: str
    headline: str
    detail: str


@dataclass(frozen=True)
class Sources:
    """One source, or several that have the same fault."""

    run: Run
    names: Sequence[str]
    tally: Tally

    def say(self, one: str, several: str) -> str:
        """A headline, in which {} stands for the names."""
        return about(self.names, one, several)

    def rows(self, table: pl.LazyFrame, **where: str) -> pl.DataFrame:
        return table.filter(pl.col("source").is_in(self.names), **where).collect()


def of(count: int, total: int, noun: str) -> str:
    return f"{count:,} of {plural(total, noun)} ({percent(count, total)})"


def _about(expected: float) -> str:
    return "under 0.1" if expected < 0.1 else f"{expected:,.{1 if expected < 10 else 0}f}"


def _leaks(sources: Sources) -> Finding | None:
    run, images, identities = sources.run, sources.tally.images, sources.tally.identities
    if not images["reference_overlap"]:
        return None
    chance: dict[str, Any] = {**(run.record["chance"]["overlap"] or {})}
    scores = sources.rows(run.identities, status="reference_overlap")["score"]
    checked = sources.rows(
        run.images.select("source", "copy_checked").filter("copy_checked")
    ).height
    counts = {
        "identities": (len(scores), identities.total()),
        "same_people": (int((scores > SAME_PERSON).sum()), identities.total()),
        "images": (sources.rows(stray_matches(run)).height, images.total()),
        "copies": (sources.tally.reasons["reference_overlap", "copy_of_reference"], checked),
    }
    templates = {
        "identities": f"{of(*counts['identities'], 'identity')} matched as a whole",
        "same_people": f"{counts['same_people'][0]:,} of them did so over {SAME_PERSON}",
        "images": f"{plural(counts['images'][0], 'image')} matched inside identities that did not",
        "copies": f"{plural(counts['copies'][0], 'image')} nearly copied a reference image",
    }
    sentences = [f"Overlap cost {of(images['reference_overlap'], images.total(), 'image')}."]
    beyond = not chance
    for kind, (observed, tried) in counts.items():
        if observed and not chance:
            sentences.append(f"{templates[kind]}.")
        elif observed:
            expected = tried * (chance[kind] or 0)
            beyond |= is_beyond_chance(observed, expected)
            sentences.append(f"{templates[kind]}, where chance gives {_about(expected)}.")
    detail = " ".join(sentences if chance else [*sentences, UNMEASURABLE])
    if beyond:
        headline = sources.say("{} resembles real people.", "{} resemble real people.")
        return Finding(GRAVEST, "overlap", headline, detail)
    calm = "Matches of {} with real people are within what chance explains."
    return Finding(0, "overlap", sources.say(calm, calm), detail)


def _duplicates(sources: Sources) -> Finding | None:
    run, identities = sources.run, sources.tally.identities
    if not (count := identities["duplicate_identity"]):
        return None
    rate, everyone = run.record["chance"]["duplicate_pairs"], run.record["separation"]["candidates"]
    expected = identities.total() * (1 - unique_share(everyone, rate))
    lost = sources.rows(run.identities, status="duplicate_identity")
    detail = (
        f"{of(count, identities.total(), 'identity')} went for being too near another, where "
        f"chance gives {_about(expected)}."
    )
    if elsewhere := lost.filter(pl.col("matched_source") != pl.col("source")).height:
        detail += f" For {elsewhere:,}, that identity is in another source."
    if not is_beyond_chance(count, expected):
        calm = "Look-alikes in {} are within what chance explains."
        return Finding(0, "separation", sources.say(calm, calm), detail)
    most = max(lost.group_by("matched_source", "matched_identity").len()["len"])
    if most >= max(5, SERIOUS * identities.total()):
        detail += f" {most:,} are nearest to one face, so the generator may collapse onto it."
    headline = sources.say("{} repeats identities.", "{} repeat identities.")
    return Finding(count / identities.total(), "separation", headline, detail)


def _strangers(sources: Sources) -> Finding | None:
    images, identities = sources.tally.images, sources.tally.identities
    if not (count := images["outlier"]):
        return None
    outliers = sources.rows(
        sources.run.images.select("source", "identity", "status"), status="outlier"
    )
    return Finding(
        count / images.total(),
        "cleaning",
        sources.say(
            "{} has strangers inside its identities.", "{} have strangers inside identities."
        ),
        f"{of(count, images.total(), 'image')} did not look like the rest of their identity, "
        f"in {of(outliers.n_unique(), identities.total(), 'identity')}.",
    )


def _unusable(sources: Sources) -> Finding | None:
    broken = {
        reason: count
        for (status, reason), count in sources.tally.reasons.most_common()
        if status in ("unreadable", "no_face", "low_quality")
    }
    if not (count := sum(broken.values())):
        return None
    total = sources.tally.images.total()
    causes = ", ".join(f"{each:,} {words(reason)}" for reason, each in broken.items())
    headline = sources.say("{} has unusable images.", "{} have unusable images.")
    return Finding(count / total, "other", headline, f"{of(count, total, 'image')}: {causes}.")


def _repeats(sources: Sources) -> Finding | None:
    count, total = sources.tally.images["duplicate_image"], sources.tally.images.total()
    headline = sources.say("{} repeats images.", "{} repeat images.")
    detail = f"{of(count, total, 'image')} repeated another."
    return Finding(count / total, "other", headline, detail) if count else None


def _small(sources: Sources) -> Finding | None:
    count, total = sources.tally.identities["too_few_images"], sources.tally.identities.total()
    headline = sources.say(
        "{} has identities that are too small.", "{} have identities that are too small."
    )
    needed = plural(sources.run.settings.min_images, "clean image")
    detail = f"{of(count, total, 'identity')} had fewer than {needed}."
    return Finding(count / total, "other", headline, detail) if count else None


def _crowded(sources: Sources) -> Finding | None:
    measured = [sources.run.entry(name)["measures"]["before"] for name in sources.names]
    rate = sources.run.record["chance"]["matching_pairs"]
    total = sum(each["identities"] for each in measured)
    unique = sum(each["identities"] * (each["uniqueness"] or 0) for each in measured)
    expected = sum(each["identities"] * unique_share(each["identities"], rate) for each in measured)
    # With a handful of identities, half as many can be chance too.
    if FACTOR * unique >= expected or expected - unique < 5:
        return None
    headline = "The identities of {} are crowded."
    return Finding(
        SERIOUS,
        "sources",
        sources.say(headline, headline),
        f"Of {total:,}, only {unique / total:.0%} are unique at {MATCH} by this model, where "
        f"chance leaves {expected / total:.0%}. More identities from the same generator would "
        "add few new faces.",
    )


def _unvaried(sources: Sources) -> Finding | None:
    run = sources.run
    real = min(
        filter(None, (each["measures"]["variety"] for each in run.record["references"])), default=0
    )
    own = [run.entry(name)["measures"]["before"]["variety"] for name in sources.names]
    if not real or None in own or max(own) >= real * 2 / 3:
        return None
    headline = "The images of one identity vary little in {}."
    return Finding(
        SERIOUS,
        "sources",
        sources.say(headline, headline),
        f"Their variety is {sum(own) / len(own):.2f}, against {real:.2f} for a person of the "
        "references. Sets that are too consistent train worse models.",
    )


FAULTS: tuple[Callable[[Sources], Finding | None], ...] = (
    _leaks,
    _duplicates,
    _strangers,
    _unusable,
    _repeats,
    _small,
    _crowded,
    _unvaried,
)
