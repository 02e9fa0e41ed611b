"""Each verdict in plain words, for the report and for `curate explain`."""

from typing import NamedTuple


class Meaning(NamedTuple):
    step: str
    text: str


REASONS = {
    "selected": Meaning("sample", "It passed every check and is in the manifest."),
    "no_room": Meaning("sample", "It is clean, but the budget, a cap or a share left no room."),
    "held_out": Meaning("sample", "It is clean, and was set aside for validation."),
    "unreadable": Meaning("read", "The file could not be read or decoded in full."),
    "no_face": Meaning("read", "The detector found no face to align."),
    "low_quality": Meaning("clean", "It failed a check of image quality."),
    "same_image": Meaning("clean", "It is the same image as another, which is counted instead."),
    "outside_cluster": Meaning("clean", "It lies outside its identity's largest cluster."),
    "no_nearer_than_strangers": Meaning(
        "clean", "It is no nearer to the rest of its identity than strangers get."
    ),
    "too_few_images": Meaning("clean", "The identity has too few clean images."),
    "centre_near_reference": Meaning(
        "de-overlap", "The identity's centre is too near a real person's."
    ),
    "image_near_reference": Meaning("de-overlap", "The image is too near a real person's centre."),
    "copy_of_reference": Meaning("de-overlap", "The image nearly copies a reference image."),
    "selection_near_reference": Meaning(
        "sample", "The centre of the images chosen for the identity stayed too near a real person."
    ),
    "centre_near_identity": Meaning(
        "separate", "The identity's centre is too near that of another, which was kept instead."
    ),
    "selection_near_identity": Meaning(
        "sample", "The centre of the images chosen for the identity stayed too near another's."
    ),
}


STATUSES = {
    "selected": "In the manifest",
    "over_budget": "Clean, but no room",
    "held_out": "Clean, set aside for validation",
    "unreadable": "Could not be decoded",
    "no_face": "The detector found no face",
    "low_quality": "Failed a quality check",
    "duplicate_image": "The same image again",
    "outlier": "Unlike the rest of its identity",
    "too_few_images": "Its identity has too few clean images",
    "reference_overlap": "Too like a real person",
    "duplicate_identity": "The same person as another identity",
}


def meaning(reason: str) -> Meaning:
    """Any other reason names the quality check that failed."""
    failed = Meaning("clean", f"It failed a check of image quality: {words(reason)}.")
    return REASONS.get(reason, failed)


def words(name: str) -> str:
    return name.replace("_", " ")


def plural(count: int, noun: str) -> str:
    many = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else many}"


def percent(count: float, total: float) -> str:
    """Never rounds a few down to none."""
    share = count / total
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def printable(text: str) -> str:
    """A file's name must not be able to drive the terminal, or to forge a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
