import itertools
import shutil

import pytest

import curation
from curation.drawn import inputs
from tests.planted import write


@pytest.fixture
def curate(tmp_path):
    """Curate planted identities, optionally against planted real people."""
    numbers = itertools.count()

    def run(pool, reference=None, ethnicity=None, **settings):
        folder = tmp_path / f"case{next(numbers)}"
        folder.mkdir()
        references = [write(folder / "real.parquet", reference)] if reference else []
        source = write(folder / "pool.parquet", pool, ethnicity)
        return curation.clean(
            source, folder / "run", references, cache=tmp_path / "cache", **settings
        )

    return run


@pytest.fixture(scope="session")
def drawn_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    inputs.draw_inputs(folder)
    return folder


@pytest.fixture
def drawn(drawn_once, tmp_path):
    """A copy of the demo's images, free to be changed."""
    return shutil.copytree(drawn_once, tmp_path / "drawn")


@pytest.fixture
def thin(tmp_path):
    """Settings for the drawn faces."""
    return {"model": str(inputs.MODEL), "align": "never", "cache": tmp_path / "cache"}
