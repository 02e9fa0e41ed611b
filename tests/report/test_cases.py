"""The cases that the report shows, and what it says of each, against what was planted."""

import html
import re

from tests.planted import People, row, unit


def cards(run, title):
    """The heading of a gallery, and the words of each of its cards."""
    page = (run.path / "report.html").read_text()
    part = re.split(r"<h3>|</section>", page.partition(f"<h3>{title}\n")[2])[0]
    texts = (re.sub(r"<[^>]*>", "", each) for each in part.split('<figure class="card">'))
    heading, *rest = (" ".join(html.unescape(each).split()) for each in texts)
    return heading, rest


def test_closest_calls_follow_the_worst_and_cover_identities_without_room(curate):
    people = People(1, width=512)
    pool, similarity = {}, {}
    for n, alike in enumerate((0.45, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)):
        face = people.person()
        pool[f"p{n}"] = people.near(face, 0.9, 30)
        pool[f"twin{n}"] = people.near(people.near(face, alike), 0.9, 20)
        similarity[n] = unit(pool[f"p{n}"].sum(axis=0)) @ unit(pool[f"twin{n}"].sum(axis=0))
    run = curate(pool, max_identities=1)
    heading, worst = cards(run, "Duplicate identities")
    assert heading == "6 of 8. curate review RUN shows the rest"
    assert [re.search(r"twin\d", card)[0] for card in worst] == [f"twin{8 - n}" for n in range(6)]
    _, calls = cards(run, "Duplicate identities: closest calls")
    for card, n in zip(calls, (1, 2, 0), strict=False):
        limit = "may be at most 0.5 (--identity-threshold)"
        assert f"twin{n}" in card and f"centres {similarity[n]:.3f}, {limit}" in card
    assert sum("twin0" in card and "p0" in card for card in calls) == 1


def test_an_outlier_is_shown_with_the_limit_of_its_row(planted):
    outlier = row(planted.run, "images", key="p010/007")
    [card] = [each for each in cards(planted.run, "Outliers")[1] if "p010/007" in each]
    assert outlier["reason"] == "outside_cluster" and f"{outlier['score']:.3f}," in card
    assert f"over {round(outlier['threshold'], 3):g} (--neighbour-threshold)" in card


def test_rows_are_told_from_images_and_no_unused_model_is_named(curate):
    page = (curate(People().crowd(4, 5), repeat_central=2).path / "report.html").read_text()
    assert "<b>20 images</b>" in page and "The manifest has 28 rows" in page
    assert not [name for name in ("adaface", "yunet", "deepface") if name in page]


def test_a_note_that_holds_for_many_sources_is_given_once(curate_sources):
    run = curate_sources("run", {f"gan{n}": People(n).crowd(2) for n in range(6)})
    notes = [note for note in run.record["notes"] if "gan" in note]
    assert len(notes) == 2 and all("gan0, gan1, gan2 and 3 more" in note for note in notes)
