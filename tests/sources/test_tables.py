import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from curation.errors import InputError
from curation.sources import open_source, table, write_table

GOOD = [[3.0, 4.0], [0.0, -2.0], [1.0, 0.0]]
UNIT = [[0.6, 0.8], [0, -1], [1, 0]]


def save(path, **changes):
    columns = {"identity": ["a", "a", "b"], "key": ["0", "1", "2"], "embedding": GOOD} | changes
    pq.write_table(pa.table({k: v for k, v in columns.items() if v is not None}), path)
    return str(path)


def load(path, **options):
    found = open_source(str(path), **options)
    return found.items(), np.concatenate(list(found.batches()))


@pytest.mark.parametrize("value", [pa.float16(), pa.float32(), pa.float64()])
@pytest.mark.parametrize("shape", [pa.list_, pa.large_list, lambda value: pa.list_(value, 2)])
def test_any_list_of_floats_gives_unit_rows(tmp_path, shape, value):
    _, vectors = load(save(tmp_path / "t", embedding=pa.array(GOOD).cast(shape(value))))
    assert vectors.dtype == np.float32 and np.allclose(vectors, UNIT)


def test_huge_and_tiny_rows_keep_their_direction(tmp_path):
    scaled = (np.array(GOOD) * [[1e200], [1e-200], [1]]).tolist()
    assert np.allclose(load(save(tmp_path / "t", embedding=scaled))[1], UNIT)


@pytest.mark.parametrize(
    "identity", [[7, 7, 2**40], [7.0, 7.0, 2.0**40], pa.array([7, 7, 2**40]).dictionary_encode()]
)
def test_numbers_serve_as_names(tmp_path, identity):
    path = save(tmp_path / "t", identity=identity, key=[0, 1, 2], ethnicity=[" White", "", None])
    assert load(path)[0].select("identity", "key", "ethnicity").rows() == [
        ("7", "0", "white"),
        ("7", "1", None),
        (str(2**40), "2", None),
    ]


def test_a_reference_needs_no_identities_and_gets_no_labels(tmp_path):
    items, _ = load(save(tmp_path / "t", identity=None, ethnicity=["white"] * 3), reference=True)
    assert items.select("identity", "ethnicity").count().row(0) == (0, 0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"embedding": [*GOOD[:2], [np.nan, 1]]}, "row 2 has NaN"),
        ({"embedding": [*GOOD[:2], [np.inf, 1]]}, "row 2 has NaN, null or infinity"),
        ({"embedding": [*GOOD[:2], [None, 1]]}, "row 2 has NaN, null"),
        ({"embedding": [*GOOD[:2], [0, 0]]}, "row 2 has an embedding of zeros"),
        ({"embedding": [*GOOD[:2], None]}, "row 2 has no embedding"),
        ({"embedding": [None, *GOOD[:2]]}, "row 0 has an embedding of 0 values"),
        ({"embedding": [[1.0, 1.0], [1.0], [1.0] * 3]}, "row 1 has 1 values .* ragged"),
        ({"embedding": ["[1, 2]"] * 3}, "list of floats"),
        ({"embedding": None}, "column called 'embedding'"),
        ({"identity": None}, "column called 'identity'"),
        ({"identity": ["a", None, "b"]}, "row 1 has no identity"),
        ({"identity": [0.5, 0.7, 1.0]}, "strings or integers"),
        ({"identity": [[1], [2], [3]]}, "strings or integers"),
        ({"identity": [{"a": 1, "b": n} for n in range(3)]}, "strings or integers"),
        ({"key": ["0", "1", "0"]}, "row 2 repeats the key '0'"),
    ],
)
def test_bad_rows_are_refused_with_the_cause(tmp_path, monkeypatch, changes, cause):
    monkeypatch.setattr(table, "BATCH_VALUES", 4)
    with pytest.raises(InputError, match=cause):
        load(save(tmp_path / "t.parquet", **changes))


def test_a_cut_file_is_refused(tmp_path):
    save(path := tmp_path / "t.parquet")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole Parquet file"):
        load(path)


def test_parts_round_trip_and_must_share_a_model(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "GROUP_VALUES", 24)
    vectors = np.eye(8, dtype=np.float32)
    items = pl.DataFrame({"identity": list("aabbccdd"), "key": list("01234567")})
    metadata = {"model": "m", "model_fingerprint": "f"}
    for name, rows in (("a", slice(0, 5)), ("b", slice(5, 5)), ("c", slice(5, 8))):
        write_table(tmp_path / f"{name}.parquet", items[rows], vectors[rows], metadata)
    (tmp_path / "_SUCCESS").touch()
    whole = open_source(str(tmp_path))
    assert (whole.rows, whole.width, whole.metadata) == (8, 8, metadata)
    found, read = load(tmp_path)
    assert found.select(items.columns).equals(items) and np.array_equal(read, vectors)

    write_table(tmp_path / "c.parquet", items[5:], vectors[5:], metadata)
    assert open_source(str(tmp_path)).stamp != whole.stamp
    write_table(tmp_path / "c.parquet", items[5:], vectors[5:], {"model_fingerprint": "g"})
    with pytest.raises(InputError, match="different models"):
        open_source(str(tmp_path))


def test_one_large_row_group_streams(tmp_path):
    values = np.random.default_rng(0).random(40_000 * 512, np.float32)
    embedding = pa.FixedSizeListArray.from_arrays(values, 512)
    path = save(tmp_path / "t", identity=np.zeros(40_000), key=range(40_000), embedding=embedding)
    before = pa.total_allocated_bytes()
    peak = max(pa.total_allocated_bytes() for _ in open_source(path).batches())
    assert peak - before < values.nbytes / 2


def test_a_picture_beside_a_table_does_not_replace_it(tmp_path):
    save(tmp_path / "t.parquet")
    (tmp_path / "plot.png").touch()
    assert open_source(str(tmp_path), reference=True).kind == "embeddings"
    for name in "ab":
        (tmp_path / f"{name}.png").touch()
    assert open_source(str(tmp_path), reference=True).kind == "folder"


def test_rows_without_keys_are_numbered(tmp_path):
    assert load(save(tmp_path / "a.parquet", key=None))[0]["key"].to_list() == ["0", "1", "2"]
    save(tmp_path / "b.parquet", key=None)
    assert load(tmp_path)[0]["key"][3] == "b.parquet/0"
