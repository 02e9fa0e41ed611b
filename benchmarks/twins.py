"""Twins of published synthetic sets: seeded vectors whose pairs score as that set's do.

    python -m benchmarks.twins dcface dcface.parquet --identities 4000 --images 50 --strangers 0.03

The scores are those of "Beyond Real Faces" (arXiv 2510.17372), by ArcFace R100. A twin has no poses
and no look-alikes, so use real faces beside it.
"""

from dataclasses import dataclass
from pathlib import Path

import cyclopts
import numpy as np

from benchmarks.simulate import ROWS_AT_ONCE, write_table
from curation.arrays import Floats, Ints, Mask, unit

WIDTH = 512


@dataclass(frozen=True)
class Twin:
    common: float
    """The mean similarity of strangers."""
    mean: float
    concentration: float
    """With `mean`, the beta distribution of an image's similarity to its person."""
    noise: float
    """The deviation of strangers' similarities."""

    def draw(
        self, identities: int, images: int, strangers: float = 0.0, seed: int = 0
    ) -> tuple[Floats, Mask]:
        """So many images of each identity in turn, and which of them show a stranger instead."""
        random, axes = np.random.default_rng(seed), round(self.noise**-2)
        turn = np.linalg.qr(random.standard_normal((WIDTH, axes + 1)))[0].T.astype(np.float32)

        def directions(count: int) -> Floats:
            return unit(random.standard_normal((count, axes), np.float32))

        people, owner = directions(identities), np.repeat(np.arange(identities), images)
        stranger = random.random(len(owner)) < strangers
        vectors = np.empty((len(owner), WIDTH), np.float32)
        for rows in _blocks(owner):
            shown = people[owner[rows]]
            shown[stranger[rows]] = directions(stranger[rows].sum())
            away = directions(len(shown))
            away = unit(away - (away * shown).sum(axis=1, keepdims=True) * shown)
            shape = self.mean * self.concentration, (1 - self.mean) * self.concentration
            near = random.beta(*shape, (len(shown), 1)).astype(np.float32)
            own = (near * shown + np.sqrt(1 - near**2) * away) @ turn[1:]
            vectors[rows] = (1 - self.common) ** 0.5 * own + self.common**0.5 * turn[0]
        return vectors, stranger

    def write(
        self, path: Path, identities: int, images: int, strangers: float = 0.0, seed: int = 0
    ) -> Mask:
        """Write an embedding table, and return which rows show a stranger.

        Identity 7 is named `0000007`, and row 12 has the key `IDENTITY/12.png`.
        """
        vectors, stranger = self.draw(identities, images, strangers, seed)
        owner = np.repeat(np.arange(identities), images)
        write_table(path, owner, ((rows, vectors[rows]) for rows in _blocks(owner)), WIDTH)
        return stranger


TWINS = {
    "dcface": Twin(0.013, 0.570, 9.165, 0.077),
    "cemiface": Twin(0.004, 0.542, 8.379, 0.072),
    "digiface": Twin(0.100, 0.680, 10.69, 0.110),
    "vec2face": Twin(0.007, 0.674, 10.78, 0.062),
}


def _blocks(owner: Ints) -> list[slice]:
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(owner), ROWS_AT_ONCE)]


def main(
    twin: str,
    table: Path,
    *,
    identities: int = 4000,
    images: int = 50,
    strangers: float = 0.03,
    seed: int = 0,
) -> None:
    """Write a twin of dcface, cemiface, digiface or vec2face, with `images` in each identity."""
    if twin not in TWINS:
        raise SystemExit(f"There is no twin of {twin!r}. Choose one of {', '.join(TWINS)}.")
    stranger = TWINS[twin].write(table, identities, images, strangers, seed)
    print(f"{table}: {len(stranger):,} images, of which {stranger.sum():,} show strangers")


if __name__ == "__main__":
    cyclopts.run(main)
