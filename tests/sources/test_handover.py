import pickle
import shutil

import pytest

from curation.sources import open_source
from curation.sources.handover import hand_over
from tests.sources.containers import CONTAINERS
from tests.sources.test_containers import some_images


@pytest.mark.parametrize(
    ("container", "shared"),
    [
        ("RecordIO in a deflated zip", True),
        ("tar, xz", True),
        ("Parquet, one row group", True),
        ("RecordIO in a stored zip", False),
        ("zip, deflated", False),
        ("LMDB", False),
    ],
)
def test_workers_never_open_a_stream_that_they_would_share(tmp_path, container, shared):
    images = some_images(count=30)
    source = open_source(str(CONTAINERS[container](tmp_path / "set", images)))
    reader, slices = hand_over(source.reader, source.items, 4)
    reader, slices = pickle.loads(pickle.dumps((reader, list(slices))))
    assert (reader != source.reader) == shared
    if shared:
        shutil.rmtree(tmp_path / "set")
    assert sorted(data for rows in slices for data in reader.read(rows)) == sorted(images.values())
