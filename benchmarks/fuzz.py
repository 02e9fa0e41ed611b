"""Fuzz the parsers: `python -m benchmarks.fuzz [TARGET...] [--seconds 600]`.

Each target mutates valid files. A parser may read the result or refuse it with a message. Any other
exception, a hang, a crash or memory past the cap is a finding, and its input is kept.
"""

import argparse
import faulthandler
import logging
import os
import random
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from curation.errors import InputError
from curation.sources import (
    EmbeddingTable,
    archives,
    delimited,
    open_source,
    packs,
    recordio,
    write_table,
)
from curation.sources.streams import DamagedError
from tests.sources import containers as write

MEMORY_CAP = 4 << 30
HANG_SECONDS = 300
IMAGES = {
    f"{n % 3}/{n}é.jpg": b"\xff\xd8\xff\xe0" + write.MAGIC * (n % 3) + bytes(n) for n in range(7)
}
TOKENS = [
    *(bytes([value]) * size for value in (0, 0x7F, 0x80, 0xFF) for size in (1, 4, 8)),
    *(write.MAGIC, b"\0\0\xc0\x7f", b"\0\0\x80\x7f", b"-1", b"9" * 25, b"77777777777", b"../"),
    *(bytes([mark]) for mark in b'\t\n\r,;"/\\. xLKSg125'),
]


def table(root: Path) -> Path:
    items = pl.DataFrame({"identity": [1, 1, 2], "key": list("abc"), "ethnicity": ["White"] * 3})
    write_table(root / "t.parquet", items, np.eye(3, dtype=np.float32), {"model": "m"})
    return root / "t.parquet"


def arrays(root: Path) -> Path:
    np.savez(root / "t.npz", embedding=np.eye(3), identity=list("aab"), key=[1, 2, 3])
    return root / "t.npz"


def array_files(root: Path, shape: tuple[int, ...] = (4,)) -> Path:
    for name in ("a_0", "a_1", "b_0"):
        np.save(root / name, np.ones(shape, order="F" if name == "b_0" else "C"))
    return root


def long_names(root: Path) -> Path:
    return write.tar_file(root / "a.tar", write.under("d" * 120, IMAGES), form=tarfile.GNU_FORMAT)


def named(*names: str) -> list[Callable[[Path], Path]]:
    return [lambda root, name=name: write.CONTAINERS[name](root, IMAGES) for name in names]


TARGETS = {
    "recordio": named(*(name for name in write.CONTAINERS if name.startswith("RecordIO,"))),
    "zip": named("zip, stored", "several zips", "RecordIO in a deflated zip"),
    "tar": [*named("tar", "WebDataset"), long_names],
    "compressed": named("tar, gzip", "tar, bzip2", "tar, xz", "tar, gzip, in pieces"),
    "csv": named("CSV list", "list without a header"),
    "labels": named("metadata.csv", "metadata.jsonl", "JSON labels", "WebDataset, JSON"),
    "numpy": [arrays, array_files, lambda root: array_files(root, (2, 4))],
    "parquet": [*named("Parquet", "Parquet of paths"), table],
    "lmdb": named("LMDB", "LMDB, with features"),
}


def scan_pack(data: bytes) -> None:
    for record in recordio.scan(lambda at, size: data[at : at + size], len(data)):
        assert recordio.image_of(data[record.offset : record.offset + record.size]) is not None


# Opening a source costs milliseconds, so the byte-level parsers also get inputs of their own.
PARSERS: dict[str, Callable[[bytes], object]] = {
    ".rec": scan_pack,
    ".idx": recordio.parse_index,
    ".txt": packs.parse_list,
    ".tar": lambda data: list(archives.tar_members(lambda at, size: data[at : at + size])),
    ".csv": lambda data: delimited.parse_rows(data, "list", {"path": (), "identity": ()}),
}


@cache
def busy_places(data: bytes) -> list[int]:
    """All but the padding."""
    return [place for place, value in enumerate(data) if value] or [0]


def mutate(original: bytes, chance: random.Random) -> bytes:
    data = bytearray(original)
    busy = busy_places(original)
    for _ in range(chance.choice((1, 1, 2, 4))):
        at = chance.choice(busy) + chance.choice((0, 0, 1, 3))
        start = chance.choice(busy)
        new = chance.choice(
            (chance.choice(TOKENS), chance.randbytes(1), original[start : start + 12])
        )
        old = chance.choices((len(new), 0, chance.randrange(40), len(data)), (16, 1, 2, 1))[0]
        data[at : at + old] = new
    for block in range(0, len(data) - 511, 512):  # Or few mutations would get past tar's sum.
        if data[block + 257 : block + 262] == b"ustar":
            data[block + 148 : block + 156] = b" " * 8
            data[block + 148 : block + 155] = b"%06o\0" % sum(data[block : block + 512])
    return bytes(data)


def read_all(path: Path, reference: bool) -> None:
    source = open_source(str(path), reference=reference)
    if isinstance(source, EmbeddingTable):
        lengths = np.concatenate([np.linalg.norm(batch, axis=1) for batch in source.batches()])
        assert source.items().height == len(lengths) == source.rows
        assert np.allclose(lengths, 1, atol=1e-3)
    else:
        assert len(source.reader.read(source.items)) == source.items["key"].n_unique()
        assert reference or not source.items["identity"].null_count()


def fuzz(target: str, seconds: float, seed: int, work: Path) -> int:
    """Run one target in this process. After a crash or a hang, its input is still in `work`."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    logging.disable()
    faulthandler.enable()
    samples = []
    for number, make in enumerate(TARGETS[target]):
        (root := work / f"{target}-{number}").mkdir()
        path = make(root)
        files = [file for file in root.rglob("*.*") if file.suffix not in (".jpg", ".lst", ".bin")]
        samples += [(root, path, file, file.read_bytes()) for file in sorted(files)]
    chance, findings = random.Random(seed), set()
    runs = direct = refused = 0
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        root, path, file, original = chance.choice(samples)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            for _ in range(100 if file.suffix in PARSERS and target != "compressed" else 0):
                data, direct = mutate(original, chance), direct + 1
                with suppress(DamagedError, InputError):
                    PARSERS[file.suffix](data)
            file.write_bytes(data := mutate(original, chance))
            read_all(path, reference=chance.random() < 0.2)
        except InputError:
            refused += 1
        except (Exception, pl.exceptions.PanicException) as error:
            stack = traceback.extract_tb(error.__traceback__)
            line = [frame for frame in stack if "site-packages" not in frame.filename][-1]
            if (finding := (type(error), line.filename, line.lineno)) not in findings:
                findings.add(finding)
                file.write_bytes(data)
                kept = shutil.copytree(root, work / f"finding-{target}-{len(findings)}")
                print(f"{kept}: {line.filename}:{line.lineno}: {error!r:.200}", flush=True)
        file.write_bytes(original)
        runs += 1
    print(
        f"{target}: {runs:,} sources opened ({refused:,} refused), {direct:,} direct parses, "
        f"{len(findings)} findings"
    )
    return len(findings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if len(options.targets) == 1:
        work = Path(tempfile.mkdtemp(prefix="fuzz-"))
        if fuzz(options.targets[0], options.seconds, options.seed, work):
            return 1
        shutil.rmtree(work)
        return 0
    command = [sys.executable, "-m", "benchmarks.fuzz", f"--seconds={options.seconds}"]
    one_thread = os.environ | {"POLARS_MAX_THREADS": "1"}
    children = [
        subprocess.Popen([*command, f"--seed={options.seed}", target], env=one_thread)
        for target in options.targets
    ]
    return int(any([child.wait() for child in children]))  # noqa: C419 (wait for every one)


if __name__ == "__main__":
    sys.exit(main())
