"""Decide from a sample how a dataset has to be prepared."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

import numpy as np

from curation.arrays import Pixels
from curation.config.settings import Align, Colours
from curation.errors import InputError
from curation.images import template
from curation.images.decode import decode
from curation.images.prepare import Preparation
from curation.progress import log

if TYPE_CHECKING:
    from curation.images.detect import Detector

SAMPLE_SIZE = 200

# Pixels of displacement, by image width. The detector's own noise is 3 on frontal faces and 4 on
# profiles. SynFace, the one narrow set, was cropped on other landmarks and lies 10 away.
TOLERANCE = {112: 7.5, 96: 12.0}
MAX_SHARE_OFF = 0.3
MAX_SHARE_FAR_OFF = 0.05

SKIN = np.s_[56:90, 38:74]
TINT = 0.05
FEWEST_TINTED = 3


def plan_preparation(
    name: str,
    sample: list[bytes | None],
    *,
    align: Align,
    colours: Colours,
    detector: str,
    check_colours: bool,
) -> Preparation:
    """Settle `auto` for the dataset called `name`, from up to `SAMPLE_SIZE` of its files.

    Raises:
        InputError: The detector is needed and cannot be loaded, or red and blue are exchanged.
    """
    plan = Preparation() if align == "never" else _with_detector(name, detector)
    # The files are decoded twice over rather than held, since they may be large photos.
    if align == "auto":
        from curation.images.detect import shared_detector

        found = shared_detector(plan.detector, plan.detector_sha256)
        if _on_template(name, _images(sample), found):
            plan = plan.model_copy(update={"align": "other_sizes"})
    elif align == "never":
        _mention_other_sizes(name, _images(sample))

    if colours == "natural" or (colours == "auto" and not check_colours):
        return plan
    crops = [cropped[0] for pixels in _images(sample) if (cropped := plan.crop(pixels))]
    skin = skin_tint(crops)
    if colours == "auto" and skin == "blue":
        raise InputError(
            f"The faces in {name} are blue: red and blue were exchanged when it was saved. "
            "Fix it with --colours swapped (in a catalog, `colours: swapped` on the dataset). "
            "If the colours are right, pass --colours natural."
        )
    # One --colours covers every dataset of a run, and must not spoil the sound ones.
    if colours == "swapped" and skin == "red":
        log.warning(f"{name} already has natural colours, so red and blue are not exchanged.")
    return plan.model_copy(update={"swap_colours": colours == "swapped" and skin != "red"})


def skin_tint(crops: list[Pixels]) -> Literal["red", "blue"] | None:
    """Which way the faces clearly lean. Skin of every tone is redder than blue. Grey has no say."""
    means = np.array([crop[SKIN].mean(axis=(0, 1)) for crop in crops]).reshape(-1, 3)
    lean = (means[:, 0] - means[:, 2]) / (means[:, 0] + means[:, 2] + 20)
    red, blue = (lean > TINT).sum(), (lean < -TINT).sum()
    if max(red, blue) < max(FEWEST_TINTED, len(crops) / 4, 2 * min(red, blue)):
        return None
    return "red" if red > blue else "blue"


def _images(sample: list[bytes | None]) -> Iterable[Pixels]:
    return (decoded.pixels for data in sample if (decoded := decode(data)))


def _with_detector(name: str, detector: str) -> Preparation:
    from curation.config.named_models import NAMED
    from curation.images.detect import load_detector

    try:
        loaded = load_detector(detector)
    except InputError as error:
        raise InputError(
            f"{error} If {name} is already aligned to the ArcFace template, "
            "--align never needs no detector."
        ) from error
    where = detector if detector in NAMED else str(loaded.path)
    return Preparation(align="always", detector=where, detector_sha256=loaded.sha256)


def _on_template(name: str, images: Iterable[Pixels], detector: "Detector") -> bool:
    """Whether the dataset's crop-sized images can be used as they are."""
    crops = [pixels for pixels in images if pixels.shape[:2] in template.CROP_SHAPES]
    if not crops:  # Any that the sample missed are unchecked.
        return False
    found = np.array(
        [
            template.displacement(points) / TOLERANCE[crop.shape[1]]
            for crop in crops
            if (points := detector.landmarks(template.letterbox(crop))) is not None
        ]
    )
    off, far_off = (found > 1).sum(), (found > 2).sum()
    if off > MAX_SHARE_OFF * len(found) or far_off > MAX_SHARE_FAR_OFF * len(found):
        log.info(f"{name}: {off} of {len(found)} sampled crops are off the template. Aligning all.")
        return False
    if len(found) < len(crops) / 2:
        log.warning(
            f"{name}: the detector sees a face in only {len(found)} of {len(crops)} sampled crops. "
            "They are taken as aligned. --align always drops those without a face."
        )
    return True


def _mention_other_sizes(name: str, images: Iterable[Pixels]) -> None:
    shapes = [pixels.shape[:2] for pixels in images]
    if odd := [shape for shape in shapes if shape not in template.CROP_SHAPES]:
        log.warning(
            f"{name}: {len(odd)} of {len(shapes)} sampled images are not 112x112 (one is "
            f"{odd[0][1]}x{odd[0][0]}). With --align never they are scaled to fit and padded with "
            "black, which is right only if they are already aligned. Otherwise use --align auto."
        )
