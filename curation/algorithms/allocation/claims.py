"""Places and images that are promised before the budget is shared out."""

from collections.abc import Sequence

import numpy as np

from curation.algorithms.allocation.fill import Cells, Order
from curation.algorithms.allocation.rules import Rules
from curation.arrays import Ints


def grant(
    claims: Sequence[Ints], usable: Ints, grid: Cells, allowed: Ints, rules: Rules, priority: Order
) -> Ints:
    """The images that each identity is sure of. Claims come before balance, and after all limits.

    Args:
        allowed: The most rows for each source.
    """
    granted = np.zeros_like(usable)
    sources = Cells(np.zeros_like(grid.group), grid.source, (1, grid.shape[1]))

    def left() -> tuple[int, Ints]:
        rows = sources.cells(granted + rules.repeats * (granted > 0))[0]
        return rules.budget - int(rows.sum()), allowed - rows

    for claim in filter(np.any, claims):
        (rows, by_source), waiting = left(), (claim > 0) & (usable > 0) & (granted == 0)
        most = rules.identities_in(rules.budget) - np.count_nonzero(granted)
        room = np.array([min(rows // rules.cost, most)])
        places = sources.fill(waiting.astype(np.int64), room, by_source // rules.cost, priority)
        granted += rules.min_images * places
        rows, by_source = left()
        more = np.maximum(np.minimum(claim, usable) - granted, 0) * (granted > 0)
        granted += sources.fill(more, np.array([rows]), by_source, priority, granted)
    return granted
