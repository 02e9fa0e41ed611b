"""Which overlaps with real people a decision waives.

An identity or image that is kept with a note is excused from one real person, the first that it
is found too near. An identity's images are excused from that person's centre too.
"""

import numpy as np

from curation.algorithms.search.gallery import Matches
from curation.arrays import Ints, Rows
from curation.pipeline.overlap_check import OverlapCheck
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Verdicts, Waiver
from curation.runs.reasons import Reason


def unwaived(
    matches: Matches,
    rows: Ints,
    vectors: Rows,
    reason: Reason,
    check: OverlapCheck,
    verdicts: Verdicts,
) -> Matches:
    """The `matches` of some identities or images, less those that are waived, which are recorded.

    Args:
        vectors: What was searched for each of `rows`.
    """
    pool = check.pool
    whole, copy = reason == Reason.CENTRE_NEAR_REFERENCE, reason == Reason.COPY_OF_REFERENCE
    target, limit = (
        (check.images, check.copy_threshold) if copy else (check.people, check.threshold)
    )
    marks = pool.rulings.identities if whole else pool.rulings.images
    owner = rows if whole else pool.index.owner[rows]
    hopeful = marks.noted[rows] | pool.rulings.identities.noted[owner]
    hopeful &= (verdicts.identities if whole else verdicts.images).undecided[rows]
    places = np.flatnonzero(hopeful & (matches.score > np.float32(limit)))
    if not len(places):
        return matches
    queries, columns, scores = target.gallery.all_pairs(vectors[places], limit)
    people = check.individuals[columns if copy else check.first_image[columns]]
    index, score, places = matches.index.copy(), matches.score.copy(), places[queries]
    index[places], score[places] = -1, np.nan
    for at in np.lexsort((columns, -scores)):
        place = places[at]
        image = -1 if whole else int(rows[place])
        waiver = Waiver(int(owner[place]), image, reason, int(people[at]), scores[at], limit)
        if not waive(waiver, pool, verdicts) and index[place] < 0:
            index[place], score[place] = columns[at], scores[at]
    return Matches(index, score, matches.ceiling)


def waive(waiver: Waiver, pool: Pool, verdicts: Verdicts) -> bool:
    """Record a match if a decision waives it."""
    identity, image, reason, match = waiver[:4]
    rulings, excused = pool.rulings, verdicts.excused
    if reason.against == "sources":
        waived = rulings.identities.kept[identity]
    elif reason == Reason.IMAGE_NEAR_REFERENCE and excused.get((identity, -1)) == match:
        waived = True
    else:
        noted = rulings.identities.noted[identity] if image < 0 else rulings.images.noted[image]
        waived = noted and excused.setdefault((identity, image), match) == match
    if waived:
        verdicts.record(waiver)
    return bool(waived)
