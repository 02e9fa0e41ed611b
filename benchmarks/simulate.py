"""Seeded embedding tables with planted faults, of any size.

    python -m benchmarks.simulate FOLDER --images 130000 --identities 2600 --reference-images 250000

The vectors behave as face embeddings do: their spectrum decays, strangers are slightly alike, and
identities differ in size and in how tight they are. `benchmarks.twins` draws sets that are as loose
as the published ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import cyclopts
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from curation.arrays import Floats, Ints, Mask, unit

ROWS_AT_ONCE = 16_384
MIX = {"white": 0.6, "asian": 0.18, "black": 0.12, "indian": 0.07, "other": 0.03}


@dataclass(frozen=True)
class Recipe:
    images: int = 130_000
    identities: int = 2_600
    reference_images: int = 250_000
    reference_identities: int = 5_400
    width: int = 512
    decay: float = 0.5
    """Axis i has a variance of (i + width / 16) ** -decay. 0 is flat, the hardest to search."""
    crowded: float = 0.2
    """The share of identities drawn near one face, as when a generator partly collapses."""
    duplicates: float = 0.02
    """The share of identities that repeat another."""
    leaked: float = 0.01
    """The share of identities that are people of the reference."""
    intruders: float = 0.02
    """The share of images that show a stranger."""
    leaked_images: float = 0.001
    """The share of images that lie between their identity and a reference centre."""
    copies: float = 0.001
    """The share of images that nearly copy one reference image, yet are far from its centre."""
    ethnicity: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Truth:
    """What was planted. Identities and images are numbered in the pool's order."""

    pool: Path
    reference: Path
    identity: Ints
    """Each image's identity. Number 7 is named `0000007`, and image 12 is `0000007/12.png`."""
    intruder: Mask
    leaked_image: Mask
    copy: Mask
    crowded: Mask
    duplicate_of: Ints
    """For each identity, the one that it repeats, or -1."""
    leaked: Mask


class Directions:
    """Draws directions from one seeded distribution."""

    def __init__(self, width: int, decay: float = 0.5, seed: int = 0) -> None:
        self.width, self.decay, self.random = width, decay, np.random.default_rng(seed)
        self.common = self.directions(1)[0]

    @cached_property
    def _shape(self) -> Floats:
        spread = (np.arange(self.width) + self.width / 16) ** (-self.decay / 2)
        turn = np.linalg.qr(self.random.standard_normal((self.width, self.width)))[0]
        return (spread[:, None] * turn).astype(np.float32)

    def directions(self, count: int) -> Floats:
        # Uniform numbers are much cheaper than normal ones, and the turn makes them normal.
        return unit((self.random.random((count, self.width), np.float32) - 0.5) @ self._shape)

    def near(self, anchors: Floats, similarity: float | np.ndarray) -> Floats:
        """For each anchor, a vector at about that similarity to it."""
        weight = np.asarray(similarity, np.float32).reshape(-1, 1)
        vectors = self.directions(len(anchors))
        vectors *= np.sqrt(1 - weight**2)
        vectors += weight * anchors
        return unit(vectors)

    def people(self, count: int) -> Floats:
        return self.near(np.broadcast_to(self.common, (count, self.width)), 0.15)

    def crowd(self, count: int) -> Floats:
        """People near one face. At 0.5 a few conflict with many, and most with a few."""
        face = np.broadcast_to(self.people(1), (count, self.width))
        return self.near(face, np.sqrt(self.random.uniform(0.38, 0.47, count)))

    def owners(self, images: int, identities: int) -> Ints:
        """Each image's identity, in order. Sizes are uneven, and none is zero."""
        weights = self.random.lognormal(0, 0.3, identities)
        sizes = 1 + self.random.multinomial(images - identities, weights / weights.sum())
        return np.repeat(np.arange(identities), sizes)

    def portraits(self, people: Floats, owner: Ints) -> Iterator[tuple[slice, Floats]]:
        """Blocks of images. Two of one person have a similarity of about 0.45 to 0.7."""
        tightness = np.sqrt(self.random.uniform(0.45, 0.7, len(people)))
        for start in range(0, len(owner), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            similarity = tightness[owner[rows]] + self.random.normal(0, 0.04, len(owner[rows]))
            yield rows, self.near(people[owner[rows]], similarity.clip(0, 0.99))


def simulate(folder: Path, recipe: Recipe) -> Truth:
    """Write `pool.parquet` and `reference.parquet` in `folder`, a block at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    space = Directions(recipe.width, recipe.decay, recipe.seed)
    random, count = space.random, recipe.identities
    real = space.people(recipe.reference_identities)
    originals = _write_reference(folder / "reference.parquet", space, real, recipe)

    people = space.people(count)
    crowded, duplicate, leaked = _kinds(
        random, count, recipe.crowded, recipe.duplicates, recipe.leaked
    )
    people[crowded] = space.crowd(crowded.sum())
    people[leaked] = space.near(real[random.integers(len(real), size=leaked.sum())], 0.9)
    duplicate_of = np.full(count, -1)
    plain = np.flatnonzero(~(crowded | duplicate | leaked))
    duplicate_of[duplicate] = random.choice(plain, duplicate.sum(), replace=False)
    people[duplicate] = space.near(people[duplicate_of[duplicate]], 0.9)

    owner = space.owners(recipe.images, count)
    intruder, leak, copy = _kinds(
        random, recipe.images, recipe.intruders, recipe.leaked_images, recipe.copies
    )

    def blocks() -> Iterator[tuple[slice, Floats]]:
        for rows, vectors in space.portraits(people, owner):
            vectors[intruder[rows]] = space.people(intruder[rows].sum())
            for planted, targets, pull in ((leak[rows], real, 0.9), (copy[rows], originals, 1.3)):
                target = targets[random.integers(len(targets), size=planted.sum())]
                vectors[planted] = unit(people[owner[rows][planted]] + pull * target)
            yield rows, vectors

    groups = random.choice(list(MIX), count, p=list(MIX.values())) if recipe.ethnicity else None
    write_table(folder / "pool.parquet", owner, blocks(), recipe.width, groups)
    paths = folder / "pool.parquet", folder / "reference.parquet"
    return Truth(*paths, owner, intruder, leak, copy, crowded, duplicate_of, leaked)


def _write_reference(path: Path, space: Directions, real: Floats, recipe: Recipe) -> Floats:
    """Returns the images that the pool may copy: hard ones, far from their own centre."""
    owner, originals = space.owners(recipe.reference_images, len(real)), []

    def blocks() -> Iterator[tuple[slice, Floats]]:
        for rows, vectors in space.portraits(real, owner):
            vectors[::100] = space.near(real[owner[rows][::100]], 0.35)
            originals.append(vectors[::100].copy())
            yield rows, vectors

    write_table(path, owner, blocks(), recipe.width)
    return np.concatenate(originals)


def _kinds(random: np.random.Generator, count: int, *shares: float) -> list[Mask]:
    """Masks that don't overlap, each true for its share of `count`."""
    kind = np.searchsorted(np.cumsum(shares) * count, random.permutation(count), side="right")
    return [kind == number for number in range(len(shares))]


def write_table(
    path: Path,
    owner: Ints,
    blocks: Iterator[tuple[slice, Floats]],
    width: int,
    groups: np.ndarray | None = None,
) -> None:
    """Plain pyarrow, as another tool would write the table."""
    fields = {
        "identity": pa.string(),
        "key": pa.string(),
        "embedding": pa.list_(pa.float32(), width),
    }
    schema = pa.schema(fields | ({} if groups is None else {"ethnicity": pa.string()}))
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for rows, vectors in blocks:
            names = [f"{number:07d}" for number in owner[rows].tolist()]
            keys = [f"{name}/{row}.png" for row, name in enumerate(names, rows.start)]
            columns = [names, keys, pa.FixedSizeListArray.from_arrays(vectors.ravel(), width)]
            columns += [] if groups is None else [groups[owner[rows]]]
            writer.write_table(pa.table(columns, schema=schema))


def main(
    folder: Path, *, recipe: Annotated[Recipe, cyclopts.Parameter(name="*")] = Recipe()
) -> None:
    truth = simulate(folder, recipe)
    print(truth.pool, truth.reference, sep="\n")


if __name__ == "__main__":
    cyclopts.run(main)
