"""Every status and every reason, one row each. The tables, the docs and the wording follow them."""

from enum import IntEnum
from typing import Literal, NamedTuple, Self


class Status(NamedTuple):
    text: str
    clean: bool = False
    """It passed every check that it was given."""


NOT_LOOKED_AT = "not_looked_at"
STATUSES = {
    "selected": Status("In the manifest", clean=True),
    "over_budget": Status("Clean, but left out by a limit", clean=True),
    "held_out": Status("Clean, set aside for validation", clean=True),
    NOT_LOOKED_AT: Status("Passed over, to save embedding it"),
    "unreadable": Status("Could not be decoded"),
    "no_face": Status("The detector found no face"),
    "low_quality": Status("Failed a quality check"),
    "duplicate_image": Status("The same image again"),
    "outlier": Status("Unlike the rest of its identity"),
    "too_few_images": Status("Its identity has too few clean images"),
    "reference_overlap": Status("Too like a real person"),
    "duplicate_identity": Status("The same person as another identity"),
    "dropped_by_user": Status("Dropped by a decision"),
    "merged": Status("Merged into another identity by a decision"),
}
CLEAN = tuple(name for name, status in STATUSES.items() if status.clean)
DROPPED = tuple(name for name, status in STATUSES.items() if not status.clean)

Against = Literal["sources", "references"]


class Reason(IntEnum):
    """Finer than a status. Files hold its name in lower case, and never its number."""

    status: str
    step: str
    against: Against | None
    """Where its match is."""
    text: str

    def __new__(cls, status: str, step: str, against: Against | None, text: str) -> Self:
        reason = int.__new__(cls, len(cls.__members__))
        reason._value_ = int(reason)
        reason.status, reason.step, reason.against, reason.text = status, step, against, text
        return reason

    # fmt: off
    SELECTED = "selected", "sample", None, "It passed every check and is in the manifest."
    NO_ROOM = "over_budget", "sample", None, "It is clean, but the budget is full."
    MAX_IMAGES = "over_budget", "sample", None, "It is clean, but its identity has max-images without it."
    MAX_IDENTITIES = "over_budget", "sample", None, "It is clean, but the manifest has max-identities without it."
    SOURCE_CAP = "over_budget", "sample", None, "It is clean, but its source has reached its cap."
    BALANCE = "over_budget", "sample", None, "It is clean, but its group is held level with a scarcer one."
    NO_GROUP = "over_budget", "sample", None, "It is clean, but it is in none of the balanced groups."
    HELD_OUT = "held_out", "sample", None, "It is clean, and was set aside for validation."
    NOT_LOOKED_AT = "not_looked_at", "read", None, "It was passed over under --candidates or --preview."
    UNREADABLE = "unreadable", "read", None, "The file could not be read or decoded in full."
    MISSING_FILE = "unreadable", "read", None, "There is no file at its path."
    DANGLING_LINK = "unreadable", "read", None, "It is a link to a file that is not there."
    NOT_AN_IMAGE = "unreadable", "read", None, "The file is empty, or no image in a format that is read."
    CUT_OFF_OR_DAMAGED = "unreadable", "read", None, "The image is cut off or damaged."
    TOO_LARGE = "unreadable", "read", None, "The file is over 64 MiB or 64 million pixels."
    NO_FACE = "no_face", "read", None, "The detector found no face to align."
    TOO_SMALL = "low_quality", "clean", None, "The face has too few pixels."
    TOO_DARK = "low_quality", "clean", None, "The image is too dark."
    BLOWN_OUT = "low_quality", "clean", None, "The image is blown out."
    BLURRED = "low_quality", "clean", None, "The image is blurred."
    NOT_FRONTAL = "low_quality", "clean", None, "The face is not frontal."
    UNEVEN_LIGHT = "low_quality", "clean", None, "The face is unevenly lit."
    EYES_COVERED = "low_quality", "clean", None, "The eyes are covered."
    FACE_COVERED = "low_quality", "clean", None, "The lower face is covered."
    SAME_IMAGE = "duplicate_image", "clean", "sources", "It is the same image as another, which is counted instead."
    NEAR_COPY = "duplicate_image", "clean", "sources", "It is an edited copy of another image, which is counted instead."
    SECOND_PERSON = "outlier", "clean", None, "It is one of a smaller group in its identity that shows another person."
    OUTSIDE_CLUSTER = "outlier", "clean", None, "It lies outside its identity's largest cluster."
    NO_NEARER_THAN_STRANGERS = "outlier", "clean", None, "It is no nearer to the rest of its identity than strangers get."
    TOO_FEW_IMAGES = "too_few_images", "clean", None, "The identity has too few clean images."
    CENTRE_NEAR_REFERENCE = "reference_overlap", "de-overlap", "references", "The identity's centre is too near a real person's."
    IMAGE_NEAR_REFERENCE = "reference_overlap", "de-overlap", "references", "The image is too near a real person's centre."
    COPY_OF_REFERENCE = "reference_overlap", "de-overlap", "references", "The image nearly copies a reference image."
    SELECTION_NEAR_REFERENCE = "reference_overlap", "sample", "references", "The centre of the images chosen for the identity stayed too near a real person."
    CENTRE_NEAR_IDENTITY = "duplicate_identity", "separate", "sources", "The identity's centre is too near that of another, which was kept instead."
    SELECTION_NEAR_IDENTITY = "duplicate_identity", "sample", "sources", "The centre of the images chosen for the identity stayed too near another's."
    DROPPED_BY_USER = "dropped_by_user", "clean", None, "A person decided to drop it."
    MERGED = "merged", "clean", "sources", "A person merged the identity into another, which has its images."
    # fmt: on

    @classmethod
    def named(cls, name: str) -> "Reason":
        """By its name in the files."""
        return cls[name.upper()]

    @classmethod
    def giving(cls, *statuses: str) -> list["Reason"]:
        return [reason for reason in cls if reason.status in statuses]
