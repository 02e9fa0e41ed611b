"""Occlusions for measuring: an image gets the same one whichever model or list it is in."""

import numpy as np

from curation.arrays import Pixels
from curation.config.settings import OCCLUSIONS
from curation.occlusion import Occluded, find_landmarks, occlude

CLEAR = "none"


def cover(face: Pixels, content_hash: str, kind: str, detector: str, seed: int = 0) -> Occluded:
    """Cover a crop. Without a detector the occlusion is fitted to the template."""
    rng = np.random.default_rng([seed, int(content_hash, 16), OCCLUSIONS.index(kind)])
    return occlude(face, rng, [kind], find_landmarks(face, detector) if detector else None)
