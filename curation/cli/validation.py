"""`curate validation`."""

from curation.cli.console import show
from curation.cli.options import Json, LocateFlags


def validation(
    run: str,
    /,
    *,
    out: str,
    pairs: int = 6000,
    seed: int = 0,
    detector: str | None = None,
    locate: LocateFlags = (),
    json: Json = False,
) -> None:
    """Build plain, barred and masked validation sets from a run's held-out identities.

    Args:
        run: A run made with --holdout.
        out: The folder for the .bin and CSV files and their images.
        pairs: How many mated pairs in each set, and how many non-mated ones.
        seed: Decides the pairs and their occlusions.
        detector: Where the run's detector is now, if it has moved.
    """
    from curation import api

    result = api.validation_sets(run, out, pairs, seed, detector, locate)
    text = (
        "Wrote {names} to {path}, as .bin and .csv. Each has {mated:,} mated and {non_mated:,} "
        "non-mated pairs, from {identities:,} identities."
    )
    show(text.format(names=", ".join(result["sets"]), **result), result, json)
