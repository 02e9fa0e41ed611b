"""The demo's inputs: drawn people with planted faults, and a drawn reference."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from curation.drawn.drawing import draw
from curation.drawn.people import Person, Scene

MODEL = Path(__file__).with_name("thin.safetensors")
"""For drawn faces only."""

POPULATION = 2
PEOPLE, TWICE, REAL, REAL_AND_LEAKED, INTRUDERS = 60, 4, 20, 3, 12
GROUPS = ("White", "Asian", "Indian", "Black")
"""Made-up labels, by skin tone, so that the demo needs no ethnicity model."""


def draw_inputs(folder: Path) -> None:
    """Write synthetic/, reference/ and planted.json, which lists the faults by key."""
    rng = np.random.default_rng(POPULATION)
    cast = (Person.of(POPULATION, number) for number in range(10**6))
    real = [next(cast) for _ in range(REAL)]
    people = [next(cast) for _ in range(PEOPLE)]
    people += people[:TWICE] + real[:REAL_AND_LEAKED]
    names = [_folder(person, number) for number, person in enumerate(people)]
    synthetic = folder / "synthetic"

    def add(root: Path, key: str, person: Person) -> str:
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw(person, Scene.of(rng))).save(root / key, quality=95, subsampling=0)
        return key

    for number, person in enumerate(real):
        for image in range(5):
            add(folder / "reference", f"{number:03}/{image}.jpg", person)
    for name, person in zip(names, people, strict=True):
        for image in range(rng.integers(6, 11)):
            add(synthetic, f"{name}/{image}.jpg", person)

    hosts = iter(names[TWICE:PEOPLE])
    intruders = [add(synthetic, f"{next(hosts)}/10.jpg", next(cast)) for _ in range(INTRUDERS)]
    cut, repeated = synthetic / next(hosts), synthetic / next(hosts)
    (cut / "10.jpg").write_bytes((cut / "0.jpg").read_bytes()[:1500])
    (repeated / "10.jpg").write_bytes((repeated / "0.jpg").read_bytes())
    planted = {
        "intruders": intruders,
        "duplicate_identities": [[names[n], names[PEOPLE + n]] for n in range(TWICE)],
        "overlapping_identities": names[PEOPLE + TWICE :],
        "unreadable": [f"{cut.relative_to(synthetic).as_posix()}/10.jpg"],
        "repeated_images": [
            [f"{repeated.relative_to(synthetic).as_posix()}/{n}.jpg" for n in (0, 10)]
        ],
    }
    (folder / "planted.json").write_text(json.dumps(planted, indent=2) + "\n")


def _folder(person: Person, number: int) -> str:
    """FRCSyn's layout, which carries its own labels."""
    gender = "Female" if person.female else "Male"
    return f"{GROUPS[int(person.tone * len(GROUPS))]}/{gender}/{number}"
