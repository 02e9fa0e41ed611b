import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

from curation.algorithms.clustering import dbscan, main_clusters, stranger_cut
from curation.algorithms.identity_index import IdentityIndex
from tests.planted import People, unit


def scikit_labels(vectors, threshold, min_samples):
    return DBSCAN(eps=1 - threshold, min_samples=min_samples, metric="cosine").fit_predict(vectors)


@given(
    st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 6), st.sampled_from([0.3, 0.6, 0.8])
)
def test_dbscan_labels_equal_scikit_learns(seed, size, min_samples, threshold):
    # Few dimensions give many clusters, border points and noise.
    batch = unit(np.random.default_rng(seed).normal(size=(4, size, 5)))
    labels = dbscan(batch @ batch.mT > threshold, min_samples)
    assert labels.tolist() == [
        scikit_labels(each, threshold, min_samples).tolist() for each in batch
    ]


@given(st.integers(0, 10**6))
def test_each_identity_keeps_its_largest_cluster(seed):
    rng = np.random.default_rng(seed)
    groups = IdentityIndex.of_sizes(rng.integers(3, 25, 8))
    vectors = unit(rng.normal(size=(groups.starts[-1], 6)))
    everything = np.ones(len(vectors), bool)
    found = main_clusters(
        vectors, groups, everything, cleaner="dbscan", threshold=0.6, min_samples=3
    )
    for identity in range(len(groups)):
        rows = np.flatnonzero(groups.owner == identity)
        labels = scikit_labels(vectors[rows], 0.6, 3)
        largest = np.bincount(labels[labels >= 0], minlength=1).argmax()
        assert found.inside[rows].tolist() == (labels == largest).tolist()
        for image in rows[labels == largest]:
            rest = unit(vectors[rows[(labels == largest) & (rows != image)]].sum(axis=0))
            assert found.similarity[image] == pytest.approx(vectors[image] @ rest, abs=1e-4)


def test_duplicate_identities_do_not_move_the_stranger_cut():
    people = People(width=256)
    distinct = [people.person() for _ in range(100)]

    def cut(persons):
        vectors = np.concatenate([people.near(person, 0.8, 6) for person in persons])
        groups = IdentityIndex.of_sizes(np.full(len(persons), 6))
        return stranger_cut(vectors, groups, np.ones(len(vectors), bool), np.arange(len(persons)))

    assert cut(distinct) == pytest.approx(3 / 16, abs=0.01)
    assert cut(distinct[:50] * 2) == pytest.approx(3 / 16, abs=0.01)
    assert cut(distinct[:5]) is None
