"""The card, read by the hub's own parser and by mlcroissant, with no network."""

import hashlib
import json
import socket
from dataclasses import replace

import mlcroissant
import pytest
from huggingface_hub import DatasetCard

from curation import export, verify
from curation.outputs.export.card import card
from tests.sources.containers import folder


@pytest.mark.parametrize("form", ["recordio", "folders", "webdataset"])
def test_both_files_are_valid_true_and_name_no_person_or_path(
    curated, real, sface, form, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    export(curated.run, out, format=form, real=str(real))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    described = mlcroissant.Dataset(out / "croissant.json")
    assert not described.metadata.issues.errors
    rows = list(described.records("images"))
    assert (len(rows), len({row["images/label"] for row in rows})) == (40, 7)
    for part in json.loads((out / "croissant.json").read_text())["distribution"]:
        if "sha256" in part:
            assert hashlib.sha256((out / part["name"]).read_bytes()).hexdigest() == part["sha256"]

    parsed = DatasetCard.load(out / "README.md")
    assert list(out.glob(parsed.data.configs[0]["data_files"][0]["path"]))
    for fact in (
        "40 aligned faces of 7 identities",
        "REAL people: 12 images of real, with the labels from 4 on",
        "| set | 28 | 5 | 20 | 4 |",
        "| real | 13 | 4 | 1 |",
        "| Too like a real person | 5 | 1 |",
        hashlib.sha256(sface.read_bytes()).hexdigest(),
    ):
        assert fact in parsed.text
    text = parsed.content + (out / "croissant.json").read_text()
    for secret in ("p2", ".jpg", str(tmp_path.parent), str(sface.parent)):
        assert secret not in text


def test_a_name_stays_text_and_loses_its_folders(curated, tmp_path):
    record = export(curated.run, tmp_path / "out", format="recordio")
    [source] = curated.run.record["sources"]
    named = source | {"name": "/home/someone/<b>[a](b)|\n# c"}
    run = replace(curated.run, record=curated.run.record | {"sources": [named]})
    parsed = DatasetCard(card(run, record))
    assert parsed.data.pretty_name == "<b>[a](b)|\n# c, curated"
    assert r"| \<b\>\[a\](b)\|\\n\# c | 28 |" in parsed.text and "someone" not in parsed.content


def test_an_edited_card_is_kept_and_an_untouched_one_replaced(curated, tmp_path):
    out = tmp_path / "out"
    export(curated.run, out, format="recordio")
    (out / "README.md").write_text("My licence")
    export(curated.run, out, format="webdataset")
    assert {file.name: file.read_text() for file in out.glob("*.kept")} == {
        "README.md.kept": "My licence"
    }
    assert "as webdataset" in (out / "README.md").read_text()


def test_decisions_are_counted_without_their_notes_and_outlive_a_grown_source(
    clean, images, tmp_path
):
    (tmp_path / "decided.csv").write_text(
        "identity,action,key,target,note\n2,keep,,,Not Jane Doe\n1,drop,1/0.jpg,,\n"
        "11,move,11/1.jpg,12,\n"
    )
    source = folder(tmp_path / "set", images)
    run = clean(source, tmp_path / "run", decisions=tmp_path / "decided.csv")
    (source / "11/new.jpg").write_bytes(images["11/1.jpg"] + b"\0")
    assert verify(run).ok
    export(run, tmp_path / "out", format="folders")
    for name in ("README.md", "croissant.json"):
        text = (tmp_path / "out" / name).read_text()
        assert "| Applied: drop | 1 |" in text and "| Not applied: blocked | 1 |" in text
        assert "Jane" not in text and "decided" not in text
