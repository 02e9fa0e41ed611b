"""What holds for every container."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from curation.sources import open_source
from tests.sources.containers import CONTAINERS, MAGIC, label


def some_images(seed=0, count=150, size=300):
    chance = random.Random(seed)
    return {
        f"{(1, 2, 10, 33)[n % 4]}/{n // 4}.jpg": MAGIC * (n % 3)
        + chance.randbytes(chance.randrange(size, 2 * size))
        for n in range(count)
    }


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_image_is_listed_once_under_its_identity_and_reads_in_any_order(container, tmp_path):
    images = some_images()
    source = open_source(str(CONTAINERS[container](tmp_path, images)))
    items, reader = source.items, pickle.loads(pickle.dumps(source.reader))
    data = reader.read(items)

    assert sorted(zip(items["identity"], data, strict=True)) == sorted(
        (str(label(name)), image) for name, image in images.items()
    )
    assert items["key"].n_unique() == items["stamp"].n_unique() == len(images)
    assert items.columns[:5] == ["identity", "key", "stamp", "ethnicity", "gender"]
    assert items["stamp"].dtype == pl.UInt64
    assert reader.read(items.clear()) == []

    chance = random.Random(1)
    samples = [chance.choices(range(len(data)), k=12) for _ in range(12)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda rows: reader.read(items[rows]), samples)
    assert list(found) == [[data[row] for row in rows] for rows in samples]


@pytest.mark.parametrize("container", ["folder", "zip, deflated", "tar, gzip", "Parquet", "LMDB"])
def test_stamps_and_bytes_follow_a_rewrite_and_nothing_else(container, tmp_path):
    path = str(CONTAINERS[container](tmp_path / "set", some_images(0, 8)))
    before = open_source(path)
    before.reader.read(before.items[:2])
    assert open_source(path).items.equals(before.items)

    (tmp_path / "set").rename(tmp_path / "old")
    CONTAINERS[container](tmp_path / "set", changed := some_images(1, 8))
    after = open_source(path)
    assert not set(after.items["stamp"]) & set(before.items["stamp"])
    assert sorted(after.reader.read(after.items)) == sorted(changed.values())
