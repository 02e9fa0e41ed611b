"""The twins must score as the published sets do, or figures taken on them mean nothing."""

import numpy as np
import polars as pl
import pytest

from benchmarks.twins import TWINS

# From "Beyond Real Faces": the mated and non-mated means, FDR, EER, and FNMR at 1% FMR.
PUBLISHED = {
    "dcface": (0.333, 0.013, 4.28, 0.0597, 0.146),
    "cemiface": (0.296, 0.004, 3.63, 0.0727, 0.183),
    "digiface": (0.516, 0.100, 6.70, 0.0392, 0.078),
    "vec2face": (0.458, 0.007, 9.37, 0.0088, 0.0079),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_twins_pairs_score_as_published(name):
    vectors, _ = TWINS[name].draw(12_000, 4)
    vectors = vectors.reshape(-1, 4, 512)
    mated = (vectors @ vectors.mT)[:, *np.triu_indices(4, 1)].ravel()
    others = (vectors[1:] @ vectors[:-1].mT).ravel()
    same, apart, fdr, eer, fnmr = PUBLISHED[name]

    assert (mated.mean(), others.mean()) == pytest.approx((same, apart), abs=0.01)
    gap = (mated.mean() - others.mean()) ** 2 / (mated.var() + others.var())
    misses = [(mated <= cut).mean() for cut in np.quantile(others, [1 - eer, 0.99])]
    close = {"rel": 0.2 if name == "digiface" else 0.08, "abs": 0.001}
    assert (gap, *misses) == pytest.approx((fdr, eer, fnmr), **close)


def test_a_written_twin_has_strangers_where_it_says(tmp_path):
    stranger = TWINS["vec2face"].write(tmp_path / "twin.parquet", 100, 40, strangers=0.05)
    table = pl.read_parquet(tmp_path / "twin.parquet")
    assert table["identity"].unique_counts().to_list() == [40] * 100
    vectors = table["embedding"].to_numpy().reshape(100, 40, 512)
    assert np.allclose(np.linalg.norm(vectors, axis=2), 1, atol=1e-5)

    typical = np.median(vectors @ vectors.mT, axis=2).ravel()
    assert stranger.mean() == pytest.approx(0.05, abs=0.01)
    assert typical[stranger].max() < 0.15 < np.quantile(typical[~stranger], 0.01)
