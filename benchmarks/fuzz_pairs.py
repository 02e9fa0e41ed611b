"""Fuzz the readers of pairs: `python -m benchmarks.fuzz_pairs packs|lists [SECONDS]`.

A reader may return pairs or refuse the file with a message. Anything else stops the run, and
leaves the input behind.
"""

import faulthandler
import pickle
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.fuzz import HANG_SECONDS, MEMORY_CAP, mutate
from curation.errors import InputError
from curation.evaluation.pairs import read_pairs

IMAGES = [b"\xff\xd8a", bytearray(b"\xff\xd8b"), np.arange(4, dtype=np.uint8).reshape(4, 1), b""]
SAMPLES = {
    "packs": [
        pickle.dumps((IMAGES, same), protocol)
        for protocol in range(6)
        for same in ([True, np.False_], np.array([1, 0]))
    ],
    "lists": [
        b"first,second,same,group,occlusion,coverage\na/1.jpg,a/2.jpg,1,x,mask,0.2\nb,c,0,y,,\n",
        b"1\t1\nAl_B\t1\t2\nAl_B\t1\tCy\t3\n",
        b"name,imagenum1,imagenum2,\nAl_B,1,2,\nAl_B,1,Cy,3\n",
        b"a_1.jpg 1\na_2.jpg 1\na_1.jpg 0\nb_1.jpg 0\n",
        b"0 1 1\n0 2 0\n",
        b"a/1.jpg;a/2.jpg\nb/1.jpg;c/2.jpg\n",
        b"# pairs\na.jpg b.jpg 1\na.jpg c.jpg 0\n",
    ],
}


def main(target: str, seconds: str = "600") -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    path = Path(tempfile.mkdtemp(prefix="fuzz-")) / "pairs"
    print(f"A failing input is left in {path}", flush=True)
    chance, runs, refused, end = random.Random(0), 0, 0, time.monotonic() + float(seconds)
    while time.monotonic() < end:
        path.write_bytes(mutate(chance.choice(SAMPLES[target]), chance))
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            table = read_pairs(path).table
            assert table.height and not table["first"].null_count() + table["second"].null_count()
            assert table["same"].null_count() in (0, table.height)
        except InputError as error:
            assert not isinstance(error.__cause__, MemoryError)
            refused += 1
        runs += 1
    path.unlink()
    path.parent.rmdir()
    print(f"{target}: {runs:,} executions, {refused:,} refused, no findings")


if __name__ == "__main__":
    main(*sys.argv[1:])
