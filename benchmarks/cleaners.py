"""What cleaning catches and loses, beside the papers' recipe: `python -m benchmarks.cleaners`.

The defaults were tuned on seed 0 and on every other person of LFW and CFP. This reports on the
rest. An identity left with under three images is lost, and its images with it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import cyclopts
import numpy as np
from sklearn.cluster import DBSCAN

from benchmarks import cleaning_cases as cases
from benchmarks.cleaning_cases import FACES, Case
from curation.algorithms.cleaning.clean import Fate, clean_source
from curation.arrays import Ints
from curation.config.settings import Settings
from curation.pipeline.steps.clean import cleaning_rules

Measure = Callable[[Case, Ints], Any]
Row = tuple[str, Measure, str]
"""What is measured, how, and the most that the defaults may give."""


def papers(case: Case) -> Ints:
    """The largest cluster of scikit-learn's DBSCAN at 0.3."""
    fates = []
    for own in np.split(case.vectors, case.groups.starts[1:-1]):
        labels = DBSCAN(0.7, min_samples=3, metric="cosine").fit_predict(own)
        largest = np.bincount(labels[labels >= 0], minlength=1).argmax()
        fates.append(np.where(labels == largest, Fate.KEPT, Fate.OUTSIDE_CLUSTER))
    return np.concatenate(fates)


def product(**changes: Any) -> Callable[[Case], Ints]:
    rules = cleaning_rules(Settings(**changes))
    return lambda case: clean_source(case.vectors, case.groups, case.planted | True, rules).fate


def kept(case: Case, fate: Ints) -> np.ndarray:
    return (fate == Fate.KEPT) & (case.groups.count(fate == Fate.KEPT) >= 3)[case.groups.owner]


def identities_lost(case: Case, fate: Ints) -> float:
    return float(np.mean(case.groups.count(kept(case, fate)) == 0))


def true_lost(case: Case, fate: Ints) -> float:
    return 1 - kept(case, fate)[~case.planted].mean()


def outliers(case: Case, fate: Ints) -> float:
    return np.mean(~kept(case, fate) & (fate != Fate.NEAR_COPY))


def strangers_kept(case: Case, fate: Ints) -> float:
    return kept(case, fate)[case.planted].mean()


def mixed(case: Case, fate: Ints) -> float:
    """One image of each person is enough to count."""
    first, second = (case.groups.count(kept(case, fate) & (case.planted == b)) for b in (0, 1))
    return float(np.mean((first > 0) & (second > 0)))


def planted_survives(case: Case, fate: Ints) -> float:
    return float(np.mean(case.groups.count(kept(case, fate) & case.planted) > 0))


def over_one_image(case: Case, fate: Ints) -> float:
    return float(np.mean(case.groups.count(fate == Fate.KEPT) > 1))


def twin_cases(images: int, seed: int) -> Iterator[tuple[str, Case, list[Row]]]:
    strangers: Row = ("strangers kept", strangers_kept, "1.5%")
    small: list[Row] = [("identities lost", identities_lost, "1%")]
    for name, each, rows, most in (
        ("DCFace", 5, small, "4.5%"),
        ("DCFace", 50, [], ""),
        ("CemiFace", 10, [], "2.5%"),
        ("DigiFace", 5, [], ""),
        ("Vec2Face", 50, [], ""),
    ):
        rows = [*rows, ("true images lost", true_lost, most), strangers]
        yield f"{name} twin, {each} each", cases.twin(name.lower(), each, images, seed), rows


def real_cases(people: int | None, seed: int) -> Iterator[tuple[str, Case, list[Row]]]:
    random, folders = np.random.default_rng(seed), people or 1000
    held_back = [sorted((FACES / f"{n}_aligned").iterdir())[1::2][:people] for n in ("lfw", "cfp")]
    lfw, cfp = map(cases.embed, held_back)
    lost: Row = ("true images lost", true_lost, "")
    strangers: Row = ("strangers kept", strangers_kept, "0.5%")
    yield "LFW", cases.with_strangers(lfw, 10, random), [lost, strangers]
    yield "CFP", cases.alone(cfp), [lost, ("lost as outliers", outliers, "2%")]
    for name, faces, first, second in (
        ("LFW", lfw, 20, 19),
        ("LFW", lfw, 6, 6),
        ("CFP", cfp, 13, 10),
    ):
        if sum(len(own) >= first for own in faces) > 1:
            case = cases.two_people(faces, first, second, folders, random)
            yield f"Two people, {name} {first}+{second}", case, [("both kept", mixed, "0.5%")]

    hosts = [own[:5] for own in lfw if len(own) >= 5]
    singles = [files[0] for each in held_back[0] if len(files := list(each.iterdir())) == 1]
    photos = singles[-len(hosts) :] + [min(each.iterdir()) for each in held_back[1][-len(hosts) :]]
    copies = cases.saved_six_ways(photos)
    case = Case.of(list(zip(hosts * 2, copies, strict=False)))
    rows: list[Row] = [lost, ("the stranger kept", planted_survives, "")]
    yield "Five photos and six copies of a stranger", case, rows
    rows = [("more than one kept", over_one_image, ""), ("identities lost", identities_lost, "")]
    yield "One photo saved six ways", cases.alone(copies), rows


def main(
    *, images: int = 100_000, people: int | None = None, seed: int = 1, hdbscan: bool = False
) -> None:
    """Print the table.

    Args:
        images: How many images each twin has.
        people: Take only so many people of each real set. 0 leaves real faces out.
        seed: For the twins and the planting.
        hdbscan: Add a column for `--cleaner hdbscan`, which takes minutes.
    """
    fixed = product(neighbour_threshold=0.3, near_copy_threshold=1, second_person_threshold=0)
    cleaners = {"papers' DBSCAN": papers, "and a stranger cut": fixed, "defaults": product()}
    cleaners |= {"hdbscan": product(cleaner="hdbscan")} if hdbscan else {}
    print("| data | measure |", " | ".join(cleaners), "| target |")
    print("|---" * (len(cleaners) + 3) + "|")
    real = real_cases(people, seed) if people != 0 else ()
    for source in (twin_cases(images, seed), real):
        for name, case, rows in source:
            fates = [cleaner(case) for cleaner in cleaners.values()]
            for what, measure, most in rows:
                cells = [f"{measure(case, fate):.1%}" for fate in fates]
                print("|", " | ".join([name, what, *cells, most]), "|", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
