import numpy as np
import pytest
from PIL import Image

import curation
from curation.errors import InputError


def test_a_row_of_a_view_gives_its_own_image_and_never_another(drawn, thin, tmp_path):
    source = drawn / "synthetic/Asian"
    run = curation.clean(source, tmp_path / "runs/a", labeller="none", quality="off", **thin)
    rows = curation.open_runs(tmp_path / "runs").manifest.head(3).collect().to_dicts()
    for row in rows:
        expected = np.asarray(Image.open(source / row["key"]), int)
        assert np.abs(np.asarray(curation.read_image(row["run"], row)) - expected).mean() < 0.5
    (source / rows[0]["key"]).write_bytes((source / rows[1]["key"]).read_bytes())
    for row, cause in (
        (rows[0], "changed since the run"),
        (tuple(rows[1].values()), "must be a dict"),
        (rows[1] | {"source": "other"}, "has no source 'other'"),
    ):
        with pytest.raises(InputError, match=cause):
            curation.read_image(run, row)
    with pytest.raises(InputError, match="no runs in"):
        curation.open_runs(drawn)
