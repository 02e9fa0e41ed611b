"""Which rule for choosing images trains best?

    curate embed ../shared/faces/cfp_aligned --model MODEL --out cfp.parquet    # and LFW
    python -m benchmarks.image_choice real cfp.parquet lfw.parquet
    python -m benchmarks.image_choice drawn

Each rule takes the same number of images from the same people. The thin network trains on them,
from the same first weights for one seed, and is scored on every pair of people it never saw.
The rules were tuned with `--tuning`, which scores other people, on seeds 100 and 101.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import cyclopts
import numpy as np
import polars as pl
import torch
from PIL import Image

from benchmarks.noisy_pool import MOST_VARIETY
from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.image_choice import ImageRule, image_ranks
from curation.arrays import Floats, Ints, Pixels, unit
from curation.config.training import Augmentation, TrainOptions
from curation.drawn import inputs
from curation.drawn.drawing import draw
from curation.drawn.people import Person, Scene
from curation.evaluation.measures import error_curve
from curation.models.iresnet import IResNet
from curation.models.loading.checkpoint import load_network
from curation.training.batches import FacesInMemory
from curation.training.hardware import open_hardware
from curation.training.learner import new_network
from curation.training.loop import fit

FACES = Path("../shared/faces")
OPTIONS = TrainOptions(scratch="thin", loss="cosface", logit_scale=32, batch_size=64)
POOL, SCORED, SCORED_IN_TUNING = 300, 301, 302
"""Populations of drawn people."""

app = cyclopts.App(help=__doc__)


@dataclass(frozen=True)
class Faces:
    """Sorted by person."""

    pixels: Pixels
    person: Ints


@cyclopts.Parameter(name="*")
@dataclass(frozen=True)
class Trials:
    rules: tuple[ImageRule, ...] = get_args(ImageRule)
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    steps: int = 400
    tuning: bool = False


@app.command
def real(cfp: Path, lfw: Path, *, faces: Path = FACES, trials: Trials = Trials()) -> None:
    """CFP's people, and LFW's with eight images or more, give five images each."""
    table = pl.concat(
        pl.read_parquet(path).select("identity", "key", "embedding", folder=pl.lit(folder))
        for path, folder in ((cfp, "cfp_aligned"), (lfw, "lfw_aligned"))
    ).sort("folder", "identity", "key")
    person = table.select(pl.struct("folder", "identity").rle_id()).to_series().to_numpy()
    index = IdentityIndex.of_sizes(np.bincount(person))
    vectors = unit(np.array(table["embedding"].to_list(), np.float32))
    in_cfp = (table["folder"] == "cfp_aligned").to_numpy()[index.starts[:-1]]

    lot = np.random.default_rng(0).random(len(index))
    few = ~in_cfp & (index.sizes > 1) & (index.sizes < 8)
    reported = np.where(in_cfp, lot < 0.25, few & (lot < 0.5))
    tuned = np.where(in_cfp, lot > 0.8, few & ~reported)
    scored = tuned if trials.tuning else reported
    trained = (index.sizes >= 8) & ~reported & ~scored
    # Some people are in both sets, or under two numbers.
    centres = index.centres(vectors, np.ones(len(vectors), bool))
    trained &= (centres @ centres[scored].T).max(axis=1) < 0.6

    def read(rows: np.ndarray) -> Faces:
        # All in grey, as LFW is here, so that colour cannot tell the sets apart.
        names = table.filter(rows).select("folder", "key").iter_rows()
        images = [Image.open(faces / folder / key).convert("L") for folder, key in names]
        return Faces(np.stack([image.convert("RGB") for image in images]), person[rows])

    pool = read(trained[person]), vectors[trained[person]]
    tests = {"CFP": read((scored & in_cfp)[person]), "LFW": read((scored & ~in_cfp)[person])}
    compare(lambda seed: pool, tests, trials, augment=("flip",))


@app.command
def drawn(*, people: int = 300, trials: Trials = Trials()) -> None:
    """Each seed draws its own people, who give five of 20 images each."""
    embedder = load_network(inputs.MODEL).float().eval()

    def pool(seed: int) -> tuple[Faces, Floats]:
        faces = draw_faces([POOL, seed], people, 20)
        return faces, embed(embedder, faces.pixels)

    tests = {"drawn": draw_faces([SCORED_IN_TUNING if trials.tuning else SCORED], people, 6)}
    compare(pool, tests, trials, augment=())  # A drawn fringe tells left from right.


def draw_faces(population: list[int], people: int, each: int) -> Faces:
    rng = np.random.default_rng(population)
    pixels = [
        draw(person, Scene.of(rng, variety=rng.uniform(0, MOST_VARIETY)))
        for person in (Person.of(*population, number) for number in range(people))
        for _ in range(each)
    ]
    return Faces(np.stack(pixels), np.arange(people).repeat(each))


def compare(
    pool: Callable[[int], tuple[Faces, Floats]],
    tests: dict[str, Faces],
    trials: Trials,
    augment: tuple[Augmentation, ...],
) -> None:
    results = []
    for seed in trials.seeds:
        options = OPTIONS.model_copy(
            update={"seed": seed, "steps": trials.steps, "augment": augment}
        )
        faces, vectors = pool(seed)
        for rule in trials.rules:
            rows = choose(vectors, faces.person, rule, seed)
            labels = np.unique(faces.person[rows], return_inverse=True)[1]
            network = new_network("thin", seed)
            with open_hardware() as hardware:
                fit(network, FacesInMemory(faces.pixels[rows], labels), options, hardware)
            errors = {name: equal_error_rate(network, test) for name, test in tests.items()}
            results.append({"rule": rule, "seed": seed, "images": len(rows), **errors})
            print(results[-1], flush=True)
    print("EER: the mean and deviation over seeds")
    for (rule,), part in pl.DataFrame(results).group_by("rule", maintain_order=True):
        cells = [f"{name} {part[name].mean():.2%} ± {part[name].std() or 0:.2%}" for name in tests]
        print(f"{rule:<10}", *cells, sep="   ")


def choose(vectors: Floats, person: Ints, rule: ImageRule, seed: int, each: int = 5) -> Ints:
    """Each person's first images under a rule. The seed stands for the order of the files."""
    index = IdentityIndex.of_sizes(np.bincount(person))
    shuffled = np.lexsort((np.random.default_rng(seed).random(len(person)), person))
    chosen = [rows[image_ranks(vectors[rows], rule) < each] for _, rows in index.batches(shuffled)]
    return np.sort(np.concatenate(chosen))


@torch.inference_mode()
def embed(network: IResNet, pixels: Pixels) -> Floats:
    batches = torch.from_numpy(pixels).split(64)
    return unit(torch.cat([network(network.scale(batch)) for batch in batches]).numpy())


def equal_error_rate(network: IResNet, faces: Faces) -> float:
    vectors, pairs = embed(network, faces.pixels), np.triu_indices(len(faces.person), 1)
    curve = error_curve((vectors @ vectors.T)[pairs], np.equal(*faces.person[np.stack(pairs)]))
    assert curve is not None
    return curve.eer


if __name__ == "__main__":
    app()
