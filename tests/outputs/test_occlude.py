import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from curation import export
from curation.outputs.export.occlude import choose
from tests.outputs.conftest import decode
from tests.outputs.test_export import contents


@given(st.lists(st.integers(1, 12), min_size=1, max_size=30), st.floats(0, 1), st.integers(0, 99))
def test_the_share_is_met_evenly_and_every_class_keeps_a_clear_image(sizes, share, seed):
    rng, sizes = np.random.default_rng(seed), np.array(sizes)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = choose(labels, rng.integers(2**64, size=len(labels), dtype=np.uint64), share)
    taken = np.bincount(labels[rows], minlength=len(sizes))
    assert len(set(rows)) == min(round(share * len(labels)), (sizes - 1).sum())
    assert (taken < sizes).all()
    with_room = taken < sizes - 1
    assert (
        not with_room.any() or ((taken - 1) / sizes).max() <= ((taken + 1) / sizes)[with_room].min()
    )


def test_occlusions_replace_images_are_recorded_and_follow_the_seed(curated, yunet, tmp_path):
    def run(name, **options):
        settings = {"format": "folders", "real": "real", "detector": str(yunet)} | options
        export(curated.run, tmp_path / name, **settings)
        return pl.read_parquet(tmp_path / name / "export.parquet")

    plain, table = run("plain"), run("a", occlude=0.5)
    assert table["export_key"].len() == plain["export_key"].len()
    counts = table.group_by("label", "real").agg(pl.col("occlusion").count())
    assert sorted(counts.filter(~pl.col("real"))["occlusion"]) == [3, 3, 4, 4]
    assert counts.filter("real")["occlusion"].sum() == 0
    for before, row in zip(plain["export_key"], table.iter_rows(named=True), strict=True):
        old = decode((tmp_path / "plain" / before).read_bytes())
        new = decode((tmp_path / "a" / row["export_key"]).read_bytes())
        assert (row["occlusion"] is None) == (row["coverage"] is None) == np.array_equal(old, new)
        assert row["coverage"] is None or 0 < row["coverage"] < 1

    run("b", occlude=0.5)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert not run("c", occlude=0.5, seed=1)["occlusion"].equals(table["occlusion"])
    bars = run("d", occlude=1, occlusions=["bars"], detector=None)["occlusion"].drop_nulls()
    assert bars.to_list() == ["bars"] * (28 - 4)
