"""Whether a sample's identities look like people, judged against strangers in the same sample."""

from typing import NamedTuple

import numpy as np

from curation.arrays import Floats, Ints

FEWEST_PAIRS = 30
"""Of each kind. With fewer, chance could explain anything."""
FEWEST_ALIKE = 0.25
"""Among strangers 5% of pairs are alike by definition, and in CemiFace's twin about 90%."""
ONE_PERSON = 0.3
"""The field's usual line. Identities this alike inside are people, even if all are one."""
SIBLINGS_NEAR = 0.4
"""Of the way from strangers to an identity's own images. Groups and genders stay well short."""


class Grouping(NamedTuple):
    """Median similarities of two images."""

    own: float
    """In one identity."""
    strangers: float
    siblings: float | None
    """In two identities of one family, if there are enough such pairs."""
    mixed: bool
    """An identity's images are hardly more alike than strangers."""
    split: bool
    """The identities of a family are one person."""


def judge_grouping(vectors: Floats, identity: Ints, family: Ints) -> Grouping | None:
    """None if the sample is too small to tell.

    Args:
        family: Equal for identities that may be one person, such as folders in one folder.
    """
    first, second = np.triu_indices(len(vectors), 1)
    similarity = (vectors @ vectors.T)[first, second]
    same, related = identity[first] == identity[second], family[first] == family[second]
    own, strangers = similarity[same], similarity[~related]
    if min(len(own), len(strangers)) < FEWEST_PAIRS:
        return None
    near, far = float(np.median(own)), float(np.median(strangers))
    alike = float(np.quantile(strangers, 0.95))
    across = similarity[related & ~same]
    siblings = float(np.median(across)) if len(across) >= FEWEST_PAIRS else None
    split = siblings is not None and siblings > max(alike, far + SIBLINGS_NEAR * (near - far))
    mixed = near <= ONE_PERSON and bool((own > alike).mean() < FEWEST_ALIKE)
    return Grouping(near, far, siblings, mixed, split)
