"""A score in words: what it measures, the limit that it was held to, and the flag for that."""

from typing import Any, NamedTuple

from curation.config.settings import Settings
from curation.images.quality import LIMITS

_REAL_CENTRE = "similarity to a real person", "may be at most", "--overlap-threshold"
_OTHER_CENTRE = "similarity of the centres", "may be at most", "--identity-threshold"
_OWN = "similarity to its identity"
_WORDS = {
    "outside_cluster": (_OWN, "needs neighbours in its cluster over", "--neighbour-threshold"),
    "no_nearer_than_strangers": (_OWN, "needs over", "--stranger-cut"),
    "second_person": (_OWN, "", "--second-person-threshold"),
    "near_copy": ("similarity of the images", "", "--near-copy-threshold"),
    "centre_near_reference": _REAL_CENTRE,
    "image_near_reference": _REAL_CENTRE,
    "selection_near_reference": _REAL_CENTRE,
    "copy_of_reference": ("similarity to a real photo", "may be at most", "--copy-threshold"),
    "centre_near_identity": _OTHER_CENTRE,
    "selection_near_identity": _OTHER_CENTRE,
}


class Score(NamedTuple):
    what: str
    value: str
    limit: str = ""
    flag: str = ""


def score_of(case: dict[str, Any], settings: Settings) -> Score | None:
    """Of a row of a run's tables. A kept one may name as `escaped` the reason that it is near."""
    reason = case.get("escaped") or case.get("reason")
    score, threshold = case.get("score"), case.get("threshold")
    if reason == "too_few_images" and (clean := case.get("clean_images")) is not None:
        return Score("clean images", str(clean), f"needs {settings.min_images}", "--min-images")
    if score is None or reason == "same_image":
        own = case.get("identity_similarity")
        return None if own is None or reason == "same_image" else Score(_OWN, f"{own:.3f}")
    if limits := [each for each in LIMITS[settings.quality] if each.reason == reason]:
        # The row does not say which of a reason's measures failed, so this takes the nearest.
        _, measure, least, most = min(
            limits, key=lambda each: (each.least <= score <= each.most, _gap(score, *each[2:]))
        )
        limit = f"may be at most {most:g}" if score > most else f"needs at least {least:g}"
        return Score(measure.replace("_", " "), f"{score:.3g}", limit, "--quality")
    what, rule, flag = _WORDS.get(reason or "", ("score", "limit", ""))
    if threshold is None:
        return Score(what, f"{score:.3f}", flag=flag)
    return Score(what, f"{score:.3f}", f"{rule} {round(threshold, 3):g}", flag)


def _gap(score: float, least: float, most: float) -> float:
    return min(abs(score - least), abs(score - most))
