import json
import os
import time

import pytest

import curation
from curation.errors import InputError
from curation.store.pruning import parse_size


def files(folder):
    return {file: file.stat().st_size for file in folder.rglob("*") if file.is_file()}


def age(paths, days):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def test_the_least_recently_used_goes_first_and_other_files_never(drawn, thin, cli, tmp_path):
    store = thin["cache"]

    def embedded(group):
        source, out = drawn / "synthetic" / group, tmp_path / "run"
        run = curation.clean(source, out, labeller="none", quality="off", precision="fp32", **thin)
        return run.record["sources"][0]["newly_embedded"]

    def prune(*flags):
        return json.loads(cli("cache", "prune", "--cache", store, "--json", *flags)[1])

    embedded("Asian")
    age(first := list(store.rglob("*.shard")), 9)
    second = embedded("Black")
    age(unused := set(store.rglob("*.shard")) - set(first), 5)
    assert embedded("Asian") == 0

    before = files(store)
    dead, live = (first[0].with_name(f".{digit * 32}.partial.shard") for digit in "01")
    dead.write_bytes(b"killed"), live.write_bytes(b"")
    age([dead], 2)
    assert prune()["freed_bytes"] == 6 and files(store) == before | {live: 0}

    limit = sum(before.values()) - sum(files(store / "results").values()) - 1
    result = prune("--max-size", limit)
    assert result["bytes"] == sum(files(store).values()) <= limit
    assert all(shard.exists() for shard in first) and not all(shard.exists() for shard in unused)
    assert (embedded("Asian"), embedded("Black")) == (0, result["removed"])
    assert 0 < result["removed"] <= second

    mine = [store / "models/backbone.pth", store / "datasets/mine.csv", store / "results/a.table"]
    for file in mine:
        file.write_text("mine")
    prune("--max-size", "0")
    assert set(files(store)) == set(mine)


def test_a_size_that_could_be_misread_is_refused():
    sizes = {"20GB": 20e9, "1.5 GiB": 1.5 * 2**30, "500m": 5e8, "0": 0, "123456": 123456}
    assert {text: parse_size(text) for text in sizes} == sizes
    for text in ("20", "1,5GB", "-1GB", "", "GB", "20 apples", "1e9", "50%"):
        with pytest.raises(InputError, match="20GB"):
            parse_size(text)
