"""Whatever can change a result changes the run's id, and nothing stale is remembered."""

import numpy as np
import polars as pl

import curation
from curation.config.settings import Settings
from curation.datasets.reading import QUALITY_COLUMNS
from curation.files import hashing
from curation.sources import write_table
from tests.planted import People, table, write

OTHER_VALUES = {
    "budget": 30,
    "min_images": 4,
    "max_images": 5,
    "max_identities": 3,
    "cleaner": "hdbscan",
    "stranger_cut": 0.2,
    "neighbour_threshold": 0.35,
    "near_copy_threshold": 0.95,
    "second_person_threshold": 0.3,
    "identity_threshold": 0.45,
    "overlap_threshold": 0.45,
    "copy_threshold": 0.65,
    "quality": "off",
    "holdout": 1,
}


def test_each_part_of_a_table_is_in_the_id(tmp_path):
    rows = table(People().crowd(4))
    vectors = np.array(rows["embedding"].to_list(), np.float32)
    rows = rows.drop("embedding").with_columns(
        pl.lit(None, pl.Float32).alias(name) for name in QUALITY_COLUMNS
    )

    def run_id(rows=rows, vectors=vectors, **metadata):
        write_table(tmp_path / "pool.parquet", rows, vectors, metadata)
        return curation.clean(tmp_path / "pool.parquet", tmp_path / "run").record["run_id"]

    def first_row(name, value):
        changed = pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(value))
        old = pl.col(name) if name in rows.columns else None
        return rows.with_columns(changed.otherwise(old).alias(name))

    ids = [
        run_id(),
        run_id(first_row("quality_size", np.float32(10))),
        *(
            run_id(first_row(name, "asian"))
            for name in ("identity", "key", "ethnicity", "content_hash")
        ),
        run_id(first_row("gender", "f")),
        run_id(vectors=np.roll(vectors, 1, axis=1)),
        run_id(failed=1),
        run_id(runtimes=[{"precision": "int8", "margin": 0.02}]),
        run_id(model_fingerprint="other"),
    ]
    assert len(set(ids)) == len(ids)
    assert run_id(rows.reverse(), vectors[::-1]) == ids[0]


def test_each_setting_and_each_other_input_is_in_the_id(tmp_path):
    people = People()
    source = write(tmp_path / "pool.parquet", people.crowd(4))

    def run_id(reference=(), **settings):
        return curation.clean(source, tmp_path / "run", reference, **settings).record["run_id"]

    assert OTHER_VALUES.keys() <= Settings.model_fields.keys()
    ids = [run_id(), *(run_id(**{name: value}) for name, value in OTHER_VALUES.items())]
    for label in ("asian", "white"):
        (tmp_path / "labels.csv").write_text(f"identity,ethnicity\np000,{label}\n")
        ids.append(run_id(labels=tmp_path / "labels.csv"))
        ids.append(run_id(write(tmp_path / "real.parquet", people.crowd(2))))
    assert len(set(ids)) == len(ids)
    assert run_id(workers=1, cache=tmp_path / "elsewhere") == ids[0]


def test_other_code_reuses_no_result(curate, tmp_path, monkeypatch):
    people = People()
    pool, real = people.crowd(4), people.crowd(2)
    first, results = curate(pool, real), tmp_path / "cache/results"
    remembered = len(list(results.iterdir()))

    (package := tmp_path / "package/files").mkdir(parents=True)
    (package / "hashing.py").write_text("# Another version.")
    monkeypatch.setattr(hashing, "__file__", str(package / "hashing.py"))
    hashing.code_version.cache_clear()
    try:
        assert curate(pool, real).record["run_id"] != first.record["run_id"]
    finally:
        hashing.code_version.cache_clear()
    assert len(list(results.iterdir())) == 2 * remembered
