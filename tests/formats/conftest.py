"""What released versions wrote, from drawn faces. Never write these archives again.

format-1.tar.xz is from ec48a1f: `curate run nightly`, `embed`, `probe`, `clean table.parquet` and
`export --format folders`, in /data/format-1, with the demo's model. Compiled models are left out.
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from curation.drawn.inputs import MODEL


@pytest.fixture
def format_1(tmp_path, monkeypatch):
    """The files, as if they had been written here."""
    root = tmp_path / "format-1"
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(root, filter="tar")
    shutil.copy(MODEL, root)
    for record in root.rglob("run.json"):
        record.write_text(record.read_text().replace("/data/format-1", str(root)))
    monkeypatch.chdir(root)
    return root
