"""`curate diff`."""

from curation.cli.console import show
from curation.cli.options import Json


def diff(old: str, new: str, /, *, json: Json = False) -> None:
    """Say what came and went between two runs, and which settings or inputs differ.

    Args:
        old: The earlier run's folder.
        new: The later run's folder.
    """
    # Not through `curation.api`, which loads the whole pipeline.
    from curation.outputs.diff import diff, lines
    from curation.outputs.run import Run

    result = diff(Run.open(old), Run.open(new))
    show("\n".join(lines(result)), result, json)
