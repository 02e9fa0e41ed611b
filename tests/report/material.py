"""Drawn faces for the report and the review site, and ways to see which a page shows."""

import base64
import io
import re
import shutil
from types import SimpleNamespace

import numpy as np
from PIL import Image

import curation
from curation.config.catalog import DEMO_SETTINGS
from curation.drawn import inputs
from curation.drawn.drawing import draw
from curation.drawn.people import Person, Scene
from tests.planted import REAL_NAME

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}}<h1>"
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def hidden_people(folder):
    """A source in which real people hide behind every status that gets thumbnails."""
    rng = np.random.default_rng(0)
    source, reference = folder / "gen<b>&", folder / "real"
    cast = (Person.of(inputs.POPULATION, number) for number in range(100))

    def add(path, person):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw(person, Scene.of(rng))).save(path)
        return path

    people, real = [next(cast) for _ in range(12)], [next(cast) for _ in range(4)]
    names = [f"{MARKUP}{'x' * 150}", *(f"id{n}" for n in range(1, 12))]
    for n in range(5):
        for name, person in zip([*names, f"twin{MARKUP}"], [*people, people[0]], strict=True):
            add(source / name / f"{n}.png", person)
        add(source / "leak" / f"{n}.png", real[0])
    for n in range(10):
        for number, person in enumerate(real):
            add(reference / f"{REAL_NAME}_{number}" / f"{n}.png", person)
    shutil.copy(source / "leak/0.png", source / "leak/repeat.png")
    add(source / "id1/real.png", real[1])
    shutil.copy(source / "id1/real.png", source / "id1/real_again.png")
    # The copy of a mislabelled reference photo.
    shutil.copy(add(reference / f"{REAL_NAME}_2/odd.png", next(cast)), source / "id2/copy.png")
    add(source / "id3/stranger.png", next(cast))
    (source / "id4/cut.png").write_bytes(b"\x89PNG")
    settings = DEMO_SETTINGS | {
        "model": inputs.MODEL,
        "cache": folder / "cache",
        "quality": "off",
    }

    def curate(out, **more):
        return curation.clean(source, folder / out, reference, **settings | more)

    private = [*source.glob("leak/*"), source / "id1/real.png", source / "id2/copy.png"]
    run = curate("run")
    return SimpleNamespace(
        source=source, reference=reference, curate=curate, private=private, run=run
    )


def pixels(file):
    return np.asarray(Image.open(file).convert("RGB"), np.float32)


def pictures_in(page):
    return [pixels(io.BytesIO(base64.b64decode(x))) for x in re.findall(r'base64,([^"]+)', page)]


def among(file, shown):
    original = pixels(file)
    return any(np.abs(each - original).mean() < 8 for each in shown)
