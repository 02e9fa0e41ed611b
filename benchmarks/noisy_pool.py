"""A pool of drawn faces with the faults that generators are reported to have, and test pairs."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from curation.drawn.drawing import draw
from curation.drawn.people import Person, Scene
from curation.evaluation.sampling import draw_pairs

IDENTITIES, IMAGES_EACH, REPEATS = 400, 20, 2
"""DCFace repeats one image 5 times beside each identity's 50."""
DUPLICATE_IDENTITIES, LEAKED_IDENTITIES = 0.2, 0.02
STRANGERS, DRIFTED, BLANK = 0.05, 0.05, 0.005
"""A tenth of DCFace's images do not match their identity. Here half of those keep some traits."""
MOST_VARIETY = 2
POOL, TEST = 100, 200
"""Populations, apart from the demo's and its model's."""


def draw_pool(folder: Path, seed: int) -> None:
    """Write synthetic/ and reference/. A file's name says what is wrong with it."""
    rng = np.random.default_rng([POOL, seed])
    cast = (Person.of(POOL, seed, number) for number in range(10**7))
    real = [next(cast) for _ in range(100)]
    for number, person in enumerate(real):
        for image in range(5):
            _save(folder / f"reference/{number}/{image}.jpg", _picture(person, rng))
    people = real[: round(LEAKED_IDENTITIES * IDENTITIES)]
    while len(people) < IDENTITIES * (1 - DUPLICATE_IDENTITIES):
        people.append(next(cast))
    while len(people) < IDENTITIES:  # A generator returns to its favourite faces.
        people.append(people[rng.integers(len(people))])
    shares = [STRANGERS, DRIFTED, BLANK, 1 - STRANGERS - DRIFTED - BLANK]
    for number, person in zip(rng.permutation(IDENTITIES), people, strict=True):
        home = folder / f"synthetic/{number}"
        faults = rng.choice(["stranger", "drifted", "blank", "sound"], IMAGES_EACH - 1, p=shares)
        for image, fault in enumerate(faults):
            shown = {"stranger": next(cast), "drifted": _drifted(person, next(cast), rng)}
            pixels = _picture(shown.get(fault, person), rng)
            _save(home / f"{fault}-{image}.jpg", pixels * (fault != "blank"))
        portrait = draw(person, Scene.of(rng, variety=0.2))
        for copy in range(1 + REPEATS):
            _save(home / f"portrait-{copy}.jpg", portrait)


def draw_test_pairs(folder: Path, people: int = 500, each: int = 6, pairs: int = 7500) -> Path:
    """Unseen people, pictured with the same variety as the pool's."""
    rng = np.random.default_rng(TEST)
    names = np.array([f"{number}/{image}.jpg" for number in range(people) for image in range(each)])
    identity = np.arange(people).repeat(each)
    for name, number in zip(names, identity.tolist(), strict=True):
        _save(folder / name, _picture(Person.of(TEST, number), rng))
    first, second = names[draw_pairs(identity, 0 * identity, pairs, rng)].reshape(-1, 2).T
    table = pl.DataFrame({"first": first, "second": second, "same": [1, 0] * pairs})
    table.write_csv(folder / "pairs.csv")
    return folder / "pairs.csv"


def _picture(person: Person, rng: np.random.Generator) -> np.ndarray:
    return draw(person, Scene.of(rng, variety=rng.uniform(0, MOST_VARIETY)))


def _drifted(person: Person, other: Person, rng: np.random.Generator) -> Person:
    share = rng.uniform(0.2, 0.8)
    names = [field.name for field in fields(Person) if rng.random() < share]
    return replace(person, **{name: getattr(other, name) for name in names})


def _save(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=92)
