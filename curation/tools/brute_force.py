"""Every pair's similarity in plain float32: the search that `verify` trusts."""

from typing import Any

import numpy as np

from curation.arrays import Floats, Ints, Rows
from curation.progress import track

BLOCK = 4096
BLOCKS_HELD = 32
"""Of queries, so that each block of the gallery is read and sent to a GPU once for them all."""


def best_matches(
    queries: Rows, gallery: Rows, title: str, gpu: str | None = None, *, skip_self: bool = False
) -> tuple[Floats, Ints]:
    """Each query's highest similarity and its row. `gpu` is a torch device to use for NumPy."""
    best, nearest = np.full(len(queries), -np.inf, np.float32), np.zeros(len(queries), np.int64)
    tops, lefts = range(0, len(queries), BLOCK), range(0, len(gallery), BLOCK)
    with track(title, len(tops) * len(lefts), "blocks") as advance:
        for first in range(0, len(tops), BLOCKS_HELD):
            held = {
                top: _sent(queries[top : top + BLOCK], gpu) for top in tops[first:][:BLOCKS_HELD]
            }
            for left in lefts:
                tile = _sent(gallery[left : left + BLOCK], gpu)
                for top, block in held.items():
                    scores, each, rows = (
                        block @ tile.T,
                        np.arange(len(block)),
                        slice(top, top + BLOCK),
                    )
                    if skip_self and left == top:
                        scores[each, each] = -np.inf
                    column = scores.argmax(1)
                    column, score = (
                        x.cpu().numpy() if gpu else x for x in (column, scores[each, column])
                    )
                    nearest[rows] = np.where(score > best[rows], left + column, nearest[rows])
                    best[rows] = np.maximum(best[rows], score)
                advance(len(held))
    return best, nearest


def _sent(block: Floats, gpu: str | None) -> Any:
    if gpu is None:
        return block
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    return torch.tensor(block, device=gpu)
