"""Small real runs. The faces are ORL's, tinted so that a swap of red and blue would show."""

import io
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import curation
from curation.images.survey import plan_preparation
from tests.sources.containers import folder

PEOPLE = {"1": 1, "2": 2, "10": 3, "11": 4, "12": 5}
REAL = (2, 6, 7)
"""Person 2 is in both, so the run drops identity 2."""


def encode(pixels, form="JPEG", **options):
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, form, quality=95, **options)
    return data.getvalue()


def decode(data):
    """As a trainer does: no EXIF, no resizing."""
    return np.asarray(Image.open(io.BytesIO(data)))


@pytest.fixture(scope="session")
def crops(orl, yunet):
    aligner = plan_preparation(
        "orl", [], align="always", colours="natural", detector=str(yunet), check_colours=False
    )

    def crop(person, photo):
        face = aligner.prepare((orl / f"s{person}/{photo + 1}.pgm").read_bytes())
        return (face.pixels * [1, 0.85, 0.7]).astype(np.uint8)

    return {person: [crop(person, photo) for photo in range(5)] for person in range(1, 9)}


@pytest.fixture(scope="session")
def images(crops):
    """Five people, with an intruder, a copy, a broken file and a photo stored upside down."""
    files = {
        f"{identity}/{photo}.jpg": encode(crops[person][photo])
        for identity, person in PEOPLE.items()
        for photo in range(5)
    }
    turned = Image.Exif()
    turned[0x0112] = 3
    files["10/0.jpg"] = encode(crops[3][0][::-1, ::-1], exif=turned)
    files["1/intruder.jpg"] = encode(crops[8][4])
    files["11/copy.jpg"] = files["11/0.jpg"]
    files["12/cut.jpg"] = files["12/0.jpg"][:900]
    return files


@pytest.fixture(scope="session")
def real(tmp_path_factory, crops):
    files = {
        f"p{n}/{photo}.png": encode(crops[n][photo], "PNG") for n in REAL for photo in range(4)
    }
    return folder(tmp_path_factory.mktemp("in") / "real", files | {"p3/broken.png": b"no"})


@pytest.fixture(scope="session")
def clean(tmp_path_factory, sface, real):
    return partial(
        curation.clean,
        references=real,
        model=str(sface),
        cache=tmp_path_factory.mktemp("cache"),
        align="never",
        labeller="none",
        precision="fp32",
        stranger_cut=0.4,
        max_reference_failures=0.1,
    )


@pytest.fixture(scope="session")
def curated(tmp_path_factory, clean, images):
    root = tmp_path_factory.mktemp("curated")
    source = folder(root / "set", images)
    run = clean(source, root / "run", repeat_central=2)
    return SimpleNamespace(run=run, source=source, manifest=run.manifest.collect())
