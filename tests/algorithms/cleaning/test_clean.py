import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

from benchmarks import cleaners
from benchmarks.cleaning_cases import twin
from curation.algorithms.cleaning.clean import Fate
from curation.algorithms.cleaning.dbscan import dbscan
from tests.cleaning import cleaned, fates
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
def test_at_a_set_threshold_each_identity_keeps_its_largest_cluster(seed):
    rng = np.random.default_rng(seed)
    folders = [unit(rng.normal(size=(size, 6))) for size in rng.integers(3, 25, 12)]
    plain = {"stranger_cut": -1, "near_copy_threshold": 1, "second_person_threshold": 0}
    found, start = cleaned(folders, neighbour_threshold=0.6, **plain), 0
    for own in folders:
        labels = scikit_labels(own, 0.6, 3)
        main = labels == np.bincount(labels[labels >= 0], minlength=1).argmax()
        assert (found.fate[start:][: len(own)] == Fate.KEPT).tolist() == main.tolist()
        for image in np.flatnonzero(main):
            rest = unit(own[main].sum(axis=0) - own[image])
            assert found.similarity[start + image] == pytest.approx(own[image] @ rest, abs=1e-4)
        start += len(own)


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([2, 4, 32]))
def test_any_folders_get_fates_that_agree_with_their_scores(seed, min_samples, width):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 15, rng.integers(1, 20))
    spreads = rng.choice([0, 0.05, 0.3, 1, 9], len(sizes))
    folders = [
        unit(rng.normal(size=width) + spread * rng.normal(size=(size, width)))
        for size, spread in zip(sizes, spreads, strict=True)
    ]
    found, owner = cleaned(folders, min_samples=min_samples), np.repeat(range(len(sizes)), sizes)
    copy = found.fate == Fate.NEAR_COPY
    assert (owner[found.original] == owner).all() and not copy[found.original].any()
    assert (copy == (found.original != np.arange(len(owner)))).all()
    assert (found.similarity[found.fate == Fate.UNDER_CUT] <= found.stranger_cut.value).all()


@pytest.mark.parametrize(
    ("name", "each", "identities", "images"),
    [("dcface", 5, 0.01, 0.045), ("cemiface", 10, 0, 0.025), ("digiface", 5, 0.01, 0.02)],
)
def test_a_loose_generator_keeps_its_images_and_loses_strangers(name, each, identities, images):
    case = twin(name, each, 60_000, seed=7)
    fate = cleaners.product()(case)
    assert cleaners.identities_lost(case, fate) <= identities + 0.001
    assert cleaners.true_lost(case, fate) <= images
    assert cleaners.strangers_kept(case, fate) <= 0.015


def test_an_image_with_no_neighbour_is_taken_back_unless_the_threshold_is_set():
    people = People(width=512)
    person = people.person()
    host = np.vstack([people.near(person, 0.4, 60), people.near(person, 0.17)])
    # Only what the hard image shares with its person is left in its similarities.
    host[:-1] -= np.outer(host[:-1] @ (own := unit(host[-1] - 0.17 * person)), own)
    folders = [unit(host), *people.crowd(30, similarity=0.6).values()]
    measured = cleaned(folders).neighbour_threshold.value
    assert (folders[0][:-1] @ host[-1]).max() < measured
    assert fates(folders)[0][-1] == Fate.KEPT
    assert fates(folders, neighbour_threshold=measured)[0][-1] == Fate.OUTSIDE_CLUSTER


def test_no_stranger_is_taken_back_because_the_cut_is_off():
    people = People()
    folders = [*people.crowd(20).values()]
    folders[0][0] = people.near(unit(folders[0][1:].sum(axis=0)), -0.1)
    assert fates(folders, stranger_cut=-1)[0][0] == Fate.OUTSIDE_CLUSTER


def test_a_folder_with_no_cluster_keeps_nothing():
    people = People()
    pairs = np.vstack([people.near(people.person(), 0.9, 2) for _ in range(2)])
    assert fates([pairs, *people.crowd(20).values()])[0] == [Fate.OUTSIDE_CLUSTER] * 4
