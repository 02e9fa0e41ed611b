"""Deciding on the site, and applying that."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import curation
from curation import InputError
from curation.decisions.file import read_decisions
from tests.planted import People, row, statuses, write
from tests.review.visitor import Visitor, words

TWINS = "queue?check=duplicates&page=1"


@pytest.fixture
def run(planted, tmp_path):
    return curation.open_run(shutil.copytree(planted.run.path, tmp_path / "run"))


def saved(visitor):
    return [str(each) for each in read_decisions(visitor.file)]


def test_decisions_are_applied_shown_and_can_be_taken_back(run):
    visitor, before = Visitor(run, show_reference=True), statuses(run)
    visitor.press(visitor.card(TWINS, "twin2"), "x")
    visitor.press(visitor.card(TWINS, "twin3"), "s")
    visitor.press(visitor.card("images?q=p010", "p010/007"), "m", name="p020")
    visitor.press(visitor.card("images?q=p021", "p021/000"), "d")
    leak = visitor.card("identities?q=leak2", "leak2")
    assert "say why" in visitor.press(leak, "k", note=" ")["problem"]
    assert visitor.press(leak, "k", note="=a <b>chance</b> match")["pending"] == 5
    assert visitor.apply() is None

    new = curation.open_run(run.path)
    fates = statuses(new, "identities")
    assert [fates[name] for name in ("twin2", "p002", "leak2")] == ["selected"] * 3
    assert fates["twin3"] == "merged" and statuses(new)["p021/000"] == "dropped_by_user"
    assert row(new, "images", key="p010/007")["identity"] == "p020"
    assert "1 duplicate identity → merged" in words(visitor.page("changes"))
    assert "=a <b>chance</b> match" in words(visitor.page("decisions"))
    report = words((run.path / "report.html").read_text())
    assert "waived for 1 identity" in report and "kept by a person" in report
    assert "leak2" not in report + Visitor(new).page("decisions")

    # The run's own copy outlasts the file.
    visitor.file.unlink()
    cards = visitor.cards("decisions")
    assert [visitor.press(card, "c")["pending"] for card in cards] == [1, 2, 3, 4, 5]
    assert visitor.apply() is None and statuses(curation.open_run(run.path)) == before


def test_two_tabs_lose_nothing(run):
    tabs = Visitor(run), Visitor(run)
    cards = tabs[0].cards("images?q=p02")[:16]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda n: tabs[n % 2].press(cards[n], "d"), range(16)))
    assert sorted(saved(tabs[0])) == [f"drop '{card.name}'" for card in cards]

    stale = tabs[1].press(cards[0], "k")
    assert "elsewhere" in stale["problem"] and stale["action"] == "drop"
    later = tabs[1].press(tabs[1].card("images?q=p02", cards[0].name), "k")
    assert "elsewhere" in tabs[0].post("undo", undo=answers[0]["undo"])["problem"]
    assert tabs[1].post("undo", undo=later["undo"])["action"] == "drop"
    tabs[1].post("undo", undo=answers[1]["undo"])
    assert sorted(saved(tabs[0])) == [f"drop '{c.name}'" for c in cards if c is not cards[1]]


def test_a_typed_file_is_shown_and_kept(run, tmp_path):
    file = tmp_path / "typed.csv"
    file.write_text("Identity;Action;File;Who\np020;drop;001;me\nnobody;drop;;\n")
    visitor = Visitor(run, file, show_reference=True)
    card = visitor.card("decisions", "p020/001")
    assert "Line 3 (drop 'nobody') names nothing" in words(visitor.page("decisions"))
    visitor.press(card, "k")
    assert saved(visitor) == ["drop 'nobody'", "keep 'p020/001'"]
    file.write_text("identity,action\np020,burn\n")
    assert "line 2" in visitor.client.get("images").text and "line 2" in visitor.apply()


def test_a_failed_apply_leaves_the_run_and_the_decisions(tmp_path):
    source = write(tmp_path / "gan.parquet", People().crowd(2))
    run = curation.clean(source, tmp_path / "run", cache=tmp_path / "cache")
    visitor = Visitor(run)
    for card in visitor.cards("identities"):
        visitor.press(card, "d")
    assert "No identity is left" in visitor.apply()
    write(source, People().crowd(3))
    assert "gan has changed since the run" in visitor.apply()
    assert curation.open_run(run.path).record == run.record and len(saved(visitor)) == 2


def test_a_recipes_run_gets_a_successor_within_its_gates(tmp_path):
    write(tmp_path / "gan.parquet", People().crowd(3))
    catalog = tmp_path / "catalog.yaml"
    catalog.write_text(
        "datasets: {gan: {path: gan.parquet}}\n"
        "recipes: {nightly: {sources: [gan], gates: {min_identities: 2}}}\n"
    )
    run = curation.run("nightly", catalog)
    visitor = Visitor(run)
    for card, error in zip(visitor.cards("identities"), ("None", "breaks a gate"), strict=False):
        visitor.press(card, "d")
        assert error in str(visitor.apply())
    latest = curation.open_run(run.path.with_name("latest"))
    assert latest.record["counts"]["identities"]["selected"] == 2
    assert curation.open_run(run.path).record == run.record
    visitor.press(visitor.card("identities", "p001"), "c")
    assert curation.run("nightly", catalog).path == latest.path


def test_the_file_cannot_be_an_input_or_part_of_the_run(run):
    for file in (run.path / "run.json", run.path / "images.parquet", run.sources[0].path):
        with pytest.raises(InputError, match="choose another --decisions"):
            Visitor(run, type(run.path)(file))
