import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulate import Directions
from curation.algorithms.search import gallery as search
from curation.algorithms.search.codes import Coder, plan_coder
from curation.algorithms.search.exact import over
from curation.algorithms.search.gallery import Gallery
from curation.algorithms.search.kernels import Kernel, OnnxKernel, TorchKernel
from curation.algorithms.search.prefilter import CodedPrefilter, Prefilter
from curation.arrays import unit


class DeviceEngine(TorchKernel):
    """The CUDA code path and its shape rules, on the CPU."""

    find = TorchKernel.find_on_device

    def multiply(self, queries, tile, reuse=None):
        assert len(queries) > 16 and queries.shape[1] % 8 == 0 and len(tile) % 8 == 0
        return super().multiply(queries, tile, reuse)


ENGINES = {
    "numpy": Kernel,
    "onnx": OnnxKernel,
    "int8": lambda: TorchKernel("cpu"),
    "device": lambda: DeviceEngine("cpu"),
}


def brute_force(queries, vectors):
    return np.minimum(np.array([(query * vectors).sum(axis=1) for query in queries]), 1)


def gallery_with(vectors, kernel, cut):
    """A gallery with small tiles, whose codes keep a share `cut` of the axes. 0: no codes."""
    kernel = ENGINES[kernel]()
    kernel.block, kernel.tile = 64, 96
    width = vectors.shape[1]
    turn = np.linalg.qr(np.random.default_rng(1).standard_normal((width, width)))[0]
    coder = Coder(turn[:, : max(int(cut * width), 1)].astype(np.float32) if cut < 1 else None)
    gallery = Gallery(vectors)
    gallery._prefilter = (
        CodedPrefilter(vectors, coder, kernel) if cut else Prefilter(vectors, kernel)
    )
    return gallery


def borderline(random, vectors, count, threshold):
    """Queries a hair to either side of the threshold from some row."""
    anchors = vectors[random.integers(len(vectors), size=count)].astype(np.float64)
    aside = random.standard_normal(anchors.shape)
    aside -= anchors * (aside * anchors).sum(axis=1, keepdims=True)
    aside /= np.linalg.norm(aside, axis=1, keepdims=True)
    hair = random.choice([-1, 1], (count, 1)) * 10.0 ** random.integers(-8, -2, (count, 1))
    return (anchors * (threshold + hair) + aside * np.sqrt(1 - (threshold + hair) ** 2)).astype("f")


def draw(kind, random, count, width):
    vectors = random.standard_normal((count, width))
    if kind == "collapsed":
        vectors = vectors * 0.05 + random.standard_normal(width)
    elif kind == "spiky":
        vectors = vectors**5
    elif kind == "repeated":
        vectors = vectors[random.integers(max(count // 8, 1), size=count)]
    return unit(vectors)


def assert_best(found, truth, floor):
    matched = truth.max(axis=1) > np.float32(floor)
    np.testing.assert_array_equal(found.index, np.where(matched, truth.argmax(axis=1), -1))
    np.testing.assert_array_equal(found.score, np.where(matched, truth.max(axis=1), np.nan))
    assert (found.ceiling >= truth.max(axis=1)).all()
    assert (found.ceiling <= np.fmax(found.score, np.float32(floor))).all()


@pytest.mark.parametrize("kernel", ENGINES)
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(["plain", "collapsed", "spiky", "repeated"]),
    width=st.sampled_from([3, 20, 128, 512]),
    cut=st.sampled_from([0.5, 0.9, 1, 0]),
    threshold=st.sampled_from([-0.2, 0.3, 0.5, 0.7, 0.99]),
)
def test_every_search_equals_brute_force(kernel, seed, kind, width, cut, threshold):
    random = np.random.default_rng(seed)
    vectors = draw(kind, random, random.integers(1, 220), width)
    near = borderline(random, vectors, random.integers(1, 90), threshold)
    queries = np.concatenate([near, vectors[:5], draw(kind, random, 5, width)])
    truth = brute_force(queries, vectors)
    gallery = gallery_with(vectors, kernel, cut)

    assert_best(gallery.best(queries, threshold), truth, threshold)
    np.testing.assert_array_equal(over(queries, vectors, threshold), truth > np.float32(threshold))
    pairs = [
        pair for block in gallery.pairs(queries, threshold) for pair in zip(*block, strict=True)
    ]
    expected = np.argwhere(truth > np.float32(threshold))
    assert sorted(pairs) == [(row, column, truth[row, column]) for row, column in expected]

    both = np.concatenate([vectors[:100], near])
    links = gallery_with(both, kernel, cut).links(threshold)
    expected = np.argwhere(np.triu(brute_force(both, both) > np.float32(threshold), 1))
    found = [sorted(pair) for block in links for pair in zip(*block, strict=True)]
    assert sorted(found) == expected.tolist()


@pytest.mark.parametrize("decay", [0, 1])
def test_a_planned_search_cuts_the_vectors_and_stays_exact(monkeypatch, decay):
    monkeypatch.setattr(search, "WORTH_PLANNING", 0)
    monkeypatch.setattr(search, "WORTH_IMPORTING", 0)
    space = Directions(256, decay)
    vectors = space.people(20_000)
    queries = np.concatenate([borderline(space.random, vectors, 30, 0.8), space.people(30)])
    truth, gallery = brute_force(queries, vectors), Gallery(vectors)

    assert_best(gallery.best(queries, 0.8), truth, 0.8)
    assert gallery._prefilter.coder.axes.shape[1] <= 160
    assert_best(gallery.best(queries[:3], 0.8), truth[:3], 0.8)
    assert_best(gallery.best(queries, 0.1), truth, 0.1)


def test_vectors_stay_whole_where_a_cut_would_let_too_many_by():
    space = Directions(128, decay=0)
    coder = plan_coder(space.people(500), space.people(3000), 0.3, TorchKernel.cost, Kernel.tile)
    assert coder.axes is None


def test_a_score_does_not_depend_on_the_other_queries():
    space = Directions(512)
    vectors, queries = space.people(3000), space.people(1100)
    together = Gallery(vectors).best(queries, 0)
    alone = [Gallery(vectors).best(queries[[row]], 0).score[0] for row in (0, 7, 1099)]
    assert alone == together.score[[0, 7, 1099]].tolist()


@pytest.mark.parametrize("cut", [0, 1])
def test_the_ceiling_is_close_to_the_best_similarity(cut):
    space = Directions(512)
    vectors, queries = space.people(2000), space.people(100)
    gap = gallery_with(vectors, "numpy", cut).best(queries, 0.7).ceiling - (
        queries @ vectors.T
    ).max(axis=1)
    assert gap.min() > 0 and gap.max() < 0.04


def test_memory_is_bounded_when_every_pair_is_over_the_floor():
    vectors = draw("collapsed", np.random.default_rng(0), 12_000, 32)
    tracemalloc.start()
    found = Gallery(vectors).best(vectors[:1024], 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.index.tolist() == list(range(1024))
    assert peak < 50e6


def test_nothing_to_search_and_zero_vectors():
    some, none = np.eye(4, dtype="f"), np.empty((0, 4), "f")
    done = []
    assert Gallery(none).best(some, 0.5, done.append).index.tolist() == [-1] * 4
    assert Gallery(some).best(none, 0.5).index.size == 0
    assert Gallery(some * 0).best(some, 0.5, done.append).index.tolist() == [-1] * 4
    assert Gallery(some).best(some * 0, 0.5).index.tolist() == [-1] * 4
    assert not list(Gallery(none).pairs(some, 0.5))
    assert sum(done) == 8


def test_small_searches_skip_torch_and_large_ones_survive_saturating_int8():
    script = """
import sys
import numpy as np
from curation.algorithms.search import gallery as search
from curation.algorithms.search import codes as search_codes
vectors = np.sign(np.random.default_rng(0).standard_normal((300, 256), np.float32)) / 16
assert search.Gallery(vectors).best(vectors, 0.99).index.tolist() == list(range(300))
assert "torch" not in sys.modules
search.WORTH_PLANNING = search.WORTH_IMPORTING = 0
search.plan_coder = lambda *_: search_codes.Coder()
assert search.Gallery(vectors).best(vectors, 0.99).index.tolist() == list(range(300))
"""
    without_vnni = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", script], env=without_vnni, check=True)
