"""Train the demo's model again: `python -m curation.drawn.fit [FILE]`."""

import logging
import sys
from pathlib import Path

import numpy as np

from curation.arrays import FACE_SIZE
from curation.config.training import TrainOptions
from curation.drawn.drawing import draw
from curation.drawn.inputs import MODEL
from curation.drawn.people import Person, Scene
from curation.models.loading.checkpoint import save_network
from curation.progress import log, track
from curation.training.batches import FacesInMemory
from curation.training.hardware import open_hardware
from curation.training.learner import new_network
from curation.training.loop import fit

POPULATION = 1
"""The first part of each person's seed. The demo's own people come from another population."""
PEOPLE, IMAGES_EACH = 8000, 6
# No flip: a drawn person's fringe and mole tell left from right.
OPTIONS = TrainOptions(
    scratch="thin", loss="cosface", margin=0.6, logit_scale=32, rate=0.2, augment=(), steps=3000
)


def drawn_faces(people: int, images_each: int) -> FacesInMemory:
    rng = np.random.default_rng(POPULATION)
    pixels = np.empty((people, images_each, FACE_SIZE, FACE_SIZE, 3), np.uint8)
    with track("draw", people * images_each) as advance:
        for number in range(people):
            person = Person.of(POPULATION, number)
            pixels[number] = [draw(person, Scene.of(rng)) for _ in range(images_each)]
            advance(images_each)
    labels = np.arange(people).repeat(images_each)
    return FacesInMemory(pixels.reshape(-1, FACE_SIZE, FACE_SIZE, 3), labels)


def main(out: Path = MODEL) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    network = new_network("thin", OPTIONS.seed)
    with open_hardware() as hardware:
        fitted = fit(network, drawn_faces(PEOPLE, IMAGES_EACH), OPTIONS, hardware)
    save_network(network.half(), out)
    log.info(f"The loss fell from {fitted.first_loss:.1f} to {fitted.last_loss:.1f}. Wrote {out}.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
