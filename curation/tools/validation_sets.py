"""CBSR-Samsung's three validation sets, from the identities that a run held out."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from curation.arrays import Ints
from curation.errors import InputError
from curation.evaluation.covering import CLEAR, cover
from curation.evaluation.packs import write_pack
from curation.evaluation.sampling import count_pairs, draw_pairs
from curation.files.publishing import output_folder, publishing
from curation.images.encode import png, suffix_of
from curation.images.originals import changed_since_run
from curation.images.prepare import Preparation
from curation.models.devices import cores
from curation.progress import counted
from curation.runs.faces import Faces
from curation.runs.run import Run

SETS = {"plain": CLEAR, "barred": "bars", "masked": "mask_sunglasses"}
"""Each set, and what covers the second image of its pairs."""
RECORD = "validation.json"
MAX_PAIRS = 100_000
_KIND = "a folder of validation sets"
_IMAGE_NAME = re.compile(rf"images/({'|'.join(SETS)})/\d+/[0-9a-f]{{32}}\.(png|jpg)")


class _File(NamedTuple):
    name: str
    data: bytes
    coverage: float | None = None


def build_validation_sets(
    run: Run, out: Path, *, pairs: int, seed: int, detector: str | None
) -> dict[str, Any]:
    """Write plain, barred and masked versions of the same pairs, each as .bin and CSV.

    Args:
        pairs: How many mated pairs, and how many non-mated ones.
        detector: Where the run's detector is now, if it has moved.
    """
    if not 1 <= pairs <= MAX_PAIRS or seed < 0:
        raise InputError(f"Give --pairs from 1 to {MAX_PAIRS:,}, and a --seed of 0 or more.")
    images, faces = _with_groups(_held_out(run), pairs), Faces(run)
    faces.guard(output_folder(out, _owned, _KIND), detector=detector)
    numbers = images["person"].to_numpy(), images["group_number"].to_numpy()
    rows = draw_pairs(*numbers, pairs, np.random.default_rng(seed)).reshape(-1, 2)
    same = [True, False] * pairs
    result = {
        "run_id": run.record["run_id"],
        "seed": seed,
        "mated": pairs,
        "non_mated": pairs,
        "identities": images["person"].n_unique(),
        "groups": sorted(set(images["group"].drop_nulls())),
        "sets": list(SETS),
    }
    with publishing(out, _owned, _KIND) as folder:
        files = dict(_Painter(faces, set(rows[:, 1].tolist()), seed, detector).all(images, rows))
        for name, kind in SETS.items():
            firsts = [files[row][CLEAR] for row in rows[:, 0]]
            seconds = [files[row][kind] for row in rows[:, 1]]
            both = [file for pair in zip(firsts, seconds, strict=True) for file in pair]
            write_pack(folder / f"{name}.bin", [file.data for file in both], same)
            pl.DataFrame(
                {
                    "first": [file.name for file in firsts],
                    "second": [file.name for file in seconds],
                    "same": np.array(same, int),
                    "group": images["group"].gather(rows[:, 0]),
                    "occlusion": None if kind == CLEAR else kind,
                    "coverage": pl.Series([file.coverage for file in seconds], dtype=pl.Float64),
                }
            ).write_csv(folder / f"{name}.csv", float_precision=4)
        for file in (file for versions in files.values() for file in versions.values()):
            (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / file.name).write_bytes(file.data)
        (folder / RECORD).write_text(json.dumps(result, indent=2), encoding="utf-8")
    return result | {"path": str(out)}


def _held_out(run: Run) -> pl.DataFrame:
    held = run.images.filter(status="held_out").select("source", "identity", "key", "content_hash")
    labels = run.identities.select("source", "identity", "ethnicity")
    images = held.join(labels, on=["source", "identity"]).sort("source", "key").collect()
    if images.is_empty():
        raise InputError(
            f"{run.location} has no held-out identities. Curate again with --holdout N."
        )
    return images.unique("content_hash", keep="first")


def _with_groups(images: pl.DataFrame, pairs: int) -> pl.DataFrame:
    """Sort and number the images: by ethnicity, as FRCSyn does, if that gives enough pairs."""
    person = pl.col("content_hash").min().over("source", "identity")
    labelled = not images["ethnicity"].null_count()
    for group in [pl.col("ethnicity")] * labelled + [pl.lit(None, pl.String)]:
        table = images.with_columns(group=group, person=person).sort(
            "group", "person", "content_hash"
        )
        table = table.with_columns(
            pl.col("person").rle_id().cast(pl.Int64), group_number=pl.col("group").rle_id()
        )
        mated, others = count_pairs(table["person"].to_numpy(), table["group_number"].to_numpy())
        if min(mated, others) >= pairs:
            return table
    fewer = f", or pass --pairs {min(mated, others)}" if mated and others else ""
    raise InputError(
        f"The {table['person'].n_unique():,} held-out identities give {mated:,} distinct mated "
        f"pairs and {others:,} non-mated ones, and {pairs:,} of each are wanted. "
        f"Curate again with a larger --holdout{fewer}."
    )


@dataclass(frozen=True)
class _Painter:
    faces: Faces
    seconds: set[int]
    seed: int
    detector: str | None

    def all(self, images: pl.DataFrame, rows: Ints) -> Iterator[tuple[int, dict[str, _File]]]:
        """Each image that a pair names, in every version that is needed."""
        used = images.with_row_index("row")[np.unique(rows)]
        for (source,), own in used.partition_by("source", as_dict=True).items():
            originals = self.faces.originals(source, self.detector)
            parts = counted(own.iter_slices(256), f"paint {source}", own.height)
            with ThreadPoolExecutor(cores()) as threads:
                for part in parts:
                    located = self.faces.locate(source, part["key"])
                    files = originals.read(located.with_columns(part["content_hash"]))
                    work = [originals.preparation] * len(files), part.iter_rows(named=True), files
                    yield from threads.map(self._versions, *work)

    def _versions(
        self, preparation: Preparation, image: dict[str, Any], data: bytes | None
    ) -> tuple[int, dict[str, _File]]:
        face, digest = preparation.prepare(data), image["content_hash"]
        if data is None or isinstance(face, str):
            raise changed_since_run(image["source"], f"{image['key']} has no usable face")
        stem = f"{image['person']:05}/{digest}"
        plain = data if face.unchanged else png(face.pixels)
        versions = {CLEAR: _File(f"images/plain/{stem}.{suffix_of(plain)}", plain)}
        for name, kind in SETS.items():
            if kind != CLEAR and image["row"] in self.seconds:
                pixels, _, coverage = cover(
                    face.pixels, digest, kind, preparation.detector, self.seed
                )
                versions[kind] = _File(f"images/{name}/{stem}.png", png(pixels), coverage)
        return image["row"], versions


def _owned(folder: Path) -> set[str] | None:
    names = {RECORD, *(f"{name}.{end}" for name in SETS for end in ("bin", "csv"))}
    if not all((folder / name).exists() for name in (RECORD, "plain.bin")):
        return None
    # Users may edit or delete the lists, so images are known by the form of their names.
    images = (file.relative_to(folder).as_posix() for file in folder.glob("images/*/*/*"))
    return names | set(filter(_IMAGE_NAME.fullmatch, images))
