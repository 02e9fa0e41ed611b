import numpy as np
import pytest

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.strays import find_strays
from tests.planted import People, unit


@pytest.mark.parametrize("common", [0, 0.1, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_strangers_are_strays_in_a_folder_of_any_size(seed, common):
    """`common` is how alike the model finds any two faces."""
    people = People(seed, 256)
    face = people.person()

    def photos(count):
        return np.sqrt(common) * face + np.sqrt(1 - common) * people.near(
            people.person(), 0.75, count
        )

    shapes = [(8, 0)] * 40 + [(8, 1), (8, 8), (2, 1), (0, 2), (0, 20), (0, 400), (1, 0)]
    vectors = [photos(n) for own, others in shapes for n in [own] * (own > 0) + [1] * others]
    truth = [each for own, others in shapes for each in [False] * own + [True] * others]
    index = IdentityIndex.of_sizes(np.sum(shapes, axis=1))
    assert find_strays(unit(np.concatenate(vectors)), index).tolist() == truth
