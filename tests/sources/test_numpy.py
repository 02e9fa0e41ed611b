import io

import numpy as np
import pytest

from curation.errors import InputError
from curation.sources import numpy_table, open_source
from tests.sources.containers import folder, zip_file
from tests.sources.test_tables import load

VECTORS = np.random.default_rng(0).normal(size=(6, 5))
UNIT = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
PEOPLE = list("aaabbb")


def npy(array):
    np.save(data := io.BytesIO(), array)
    return data.getvalue()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(numpy_table, "BATCH_VALUES", 20)


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_each_row_of_a_reference_matrix_is_a_person(tmp_path, dtype, order):
    folder(tmp_path, {"centres.npy": npy(np.array(VECTORS, dtype, order=order))})
    items, vectors = load(tmp_path / "centres.npy", reference=True)
    assert items["identity"].null_count() == 6 and np.allclose(vectors, UNIT, atol=1e-3)


def npz(root, save, **arrays):
    save(root / "t.npz", **arrays)
    return root / "t.npz"


EACH = {f"{PEOPLE[n]}/{n}.npy": npy(VECTORS[n]) for n in range(6)}
FORMS = {
    "a file for each image": lambda root: folder(root, EACH),
    "those in a zip": lambda root: zip_file(root / "t.zip", EACH),
    "a file for each identity": lambda root: folder(
        root, {"a.npy": npy(VECTORS[:3]), "b.npy": npy(VECTORS[3:])}
    ),
    "two files": lambda root: folder(root, {"x.npy": npy(VECTORS), "labels.npy": npy(PEOPLE)}),
    "npz": lambda root: npz(root, np.savez, embedding=VECTORS, identity=PEOPLE, key=range(6)),
    "compressed npz": lambda root: npz(root, np.savez_compressed, features=VECTORS, labels=PEOPLE),
    "npz by image": lambda root: npz(
        root, np.savez, **{f"{PEOPLE[n]}/{n}.jpg": VECTORS[n : n + 1] for n in range(6)}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_vectors_with_identities(tmp_path, form):
    items, vectors = load(path := FORMS[form](tmp_path))
    assert items["identity"].to_list() == PEOPLE and np.allclose(vectors, UNIT)
    assert open_source(str(path)).footprint.lies_in(tmp_path.parent)


def test_npz_parts_and_an_npz_for_each_image(tmp_path):
    for n, person in enumerate(PEOPLE):
        (tmp_path / "each" / person).mkdir(parents=True, exist_ok=True)
        np.savez(tmp_path / f"each/{person}/{n}", VECTORS[n])
        np.savez(tmp_path / f"part{n}", embedding=VECTORS[n : n + 1], identity=[person])
    for path in tmp_path / "each", tmp_path / "*.npz":
        items, vectors = load(path)
        assert items["identity"].to_list() == PEOPLE and np.allclose(vectors, UNIT)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"x.npy": npy(VECTORS)}, "no identities. Save them with numpy.savez"),
        ({"x.npy": npy(VECTORS)[:-1]}, "cut off"),
        ({"x.npy": b"<html>"}, "not a NumPy array"),
        ({"x.npy": npy(np.zeros((2, 9, 9, 3), "u1"))}, "not embeddings"),
        ({"x.npy": npy(VECTORS), "labels.npy": npy(np.array(PEOPLE, object))}, "pickled"),
        ({"x.npy": npy(VECTORS), "labels.npy": npy([1, 2])}, "2 values for 6 embeddings"),
        ({"x.npy": npy(VECTORS), "labels.npy": npy([*"aaabb", "n/a"])}, "row 5 has no identity"),
        ({"a.npy": npy(VECTORS), "b.npy": npy(VECTORS.T)}, "one model"),
        (EACH | {"b/9.npy": npy(np.ones(4))}, r"b/9\.npy holds .* shape \(4,\)"),
        (EACH | {"b/9.npy": npy(np.zeros(5))}, r"b/9\.npy.* zeros"),
    ],
)
def test_what_is_no_table_is_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        load(folder(tmp_path, files))
