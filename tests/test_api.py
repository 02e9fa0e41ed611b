"""What only the Python API has: tables in memory, and settings that an editor can see."""

import pydoc
from typing import Literal, get_origin, get_type_hints

import numpy as np
import pandas as pd
import polars as pl
import pytest

import curation
from curation.config.keywords import EmbedKeywords, Keywords, TrainKeywords
from curation.config.settings import EmbedSettings, Settings
from curation.config.training import TrainOptions
from curation.store.housekeeping import remove_dataset
from tests.planted import People, statuses

POOL = People().crowd(5, 4)
VECTORS, NAMES = np.concatenate(list(POOL.values())), np.repeat(list(POOL), 4)
FRAME = pl.DataFrame({"identity": NAMES, "embedding": VECTORS})
FORMS = {
    "polars": FRAME,
    "lazy": FRAME.lazy(),
    "arrow": FRAME.to_arrow(),
    "pandas": pd.DataFrame({"identity": NAMES, "embedding": list(VECTORS)}, index=range(5, 25)),
    "dict": {"identity": list(NAMES), "embedding": VECTORS},
    "pair": (VECTORS, NAMES),
    "pair in a list": [(VECTORS.astype(float), pd.Series(NAMES))],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_source_and_a_reference_in_memory(tmp_path, form):
    centres = POOL["p002"].mean(axis=0, keepdims=True)
    run = curation.clean(FORMS[form], tmp_path / "run", centres, cache=tmp_path / "cache")
    expected = dict.fromkeys(POOL, "selected") | {"p002": "reference_overlap"}
    assert statuses(run, "identities") == expected
    assert curation.verify(run).ok


def test_a_saved_table_is_private_written_once_and_removed_with_its_dataset(tmp_path):
    for _ in range(2):
        run = curation.clean(FRAME, tmp_path / "run", cache=tmp_path / "cache")
    [saved] = (tmp_path / "cache/tables").rglob("*.parquet")
    assert run.sources[0].name == "source" and not saved.stat().st_mode & 0o077
    remove_dataset(tmp_path / "cache", run.sources[0].path)
    assert not saved.exists()


def test_a_table_of_paths(drawn, thin, tmp_path, monkeypatch):
    monkeypatch.chdir(drawn)
    files = sorted(file.relative_to(drawn) for file in drawn.glob("reference/00[0-3]/*"))
    table = pl.DataFrame({"file": map(str, files), "label": [f.parent.name for f in files]})
    run = curation.clean(table, tmp_path / "run", labeller="none", **thin)
    assert statuses(run, "identities") == {f"00{n}": "selected" for n in range(4)}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (VECTORS, "column called 'identity'"),
        ((VECTORS, NAMES[1:]), "cannot be read as a table"),
        (FRAME.rename({"embedding": "vector"}), "its columns are identity, vector"),
        (VECTORS.tolist(), "a path or a table"),
    ],
)
def test_what_is_no_table_is_refused(tmp_path, source, cause):
    with pytest.raises(curation.InputError, match=cause):
        curation.clean(source, tmp_path / "run", cache=tmp_path / "cache")


@pytest.mark.parametrize(
    ("keywords", "models"),
    [
        (EmbedKeywords, [EmbedSettings]),
        (Keywords, [Settings]),
        (TrainKeywords, [EmbedSettings, TrainOptions]),
    ],
)
def test_config_keywords_names_every_setting(keywords, models):
    types = {name: f.annotation for model in models for name, f in model.model_fields.items()}
    named = get_type_hints(keywords)
    assert set(named) == set(types)
    assert all(named[name] == kind for name, kind in types.items() if get_origin(kind) is Literal)


def test_help_shows_the_settings():
    assert "min_images = 3: The fewest images" in pydoc.render_doc(curation.clean)
