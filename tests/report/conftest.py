from types import SimpleNamespace

import numpy as np
import pytest

import curation
from tests.planted import People, poor_photo, unit, write

REAL_NAME = "Real_Name"


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Tables with faults of graded strength, so that every threshold changes the result."""
    folder, people = tmp_path_factory.mktemp("planted"), People(5)
    faces = {f"p{n:03}": people.person() for n in range(40)}
    real = {f"{REAL_NAME}_{n}": people.person() for n in range(30)}
    for n, similarity in enumerate((0.36, 0.46, 0.6, 0.7, 0.95)):
        faces[f"twin{n}"] = people.near(faces[f"p{n:03}"], similarity)
        faces[f"leak{n}"] = people.near(real[f"{REAL_NAME}_{n}"], similarity)
    pool = {
        name: people.near(face, 0.9, 6 if "twin" in name else 8) for name, face in faces.items()
    }
    reference = {name: people.near(face, 0.9, 6) for name, face in real.items()}
    pool["p010"][7] = people.person()
    pool["p011"][7] = unit(faces["p011"] + real[f"{REAL_NAME}_10"])
    # Only the copy check sees the copy of a photo that is so little like its own person.
    pool["p012"][7] = people.near(faces["p012"], 0.5)
    reference[f"{REAL_NAME}_11"][5] = poor_photo(reference[f"{REAL_NAME}_11"], pool["p012"][7])
    pool["p013"][7] = pool["p013"][0]
    pool["small"] = people.near(people.person(), 0.9, 2)
    groups = dict(
        zip(pool, np.resize(["asian", "black", "white"], len(pool)).tolist(), strict=True)
    )
    source = write(folder / "pool.parquet", pool, groups)
    against = write(folder / "real.parquet", reference)

    def curate(name, **settings):
        return curation.clean(source, folder / name, against, cache=folder / "cache", **settings)

    run = curate("run")
    return SimpleNamespace(pool=pool, reference=reference, groups=groups, curate=curate, run=run)


@pytest.fixture
def curate(tmp_path):
    """Curate some planted sources, given by name, with no reference."""

    def run(out, sources, ethnicity=None, **settings):
        (tmp_path / f"{out}-in").mkdir()
        paths = [
            write(tmp_path / f"{out}-in" / f"{name}.parquet", pool, ethnicity)
            for name, pool in sources.items()
        ]
        return curation.clean(paths, tmp_path / out, cache=tmp_path / "cache", **settings)

    return run
