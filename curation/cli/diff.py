"""`curate diff`."""

from curation.cli.console import show
from curation.cli.options import Json, LocateFlags


def diff(old: str, new: str, /, *, locate: LocateFlags = (), json: Json = False) -> None:
    """Say what came and went between two runs, and which settings or inputs differ.

    Args:
        old: The earlier run's folder.
        new: The later run's folder.
    """
    from curation import api
    from curation.tools.diff import lines

    result = api.diff(old, new, locate)
    show("\n".join(lines(result)), result, json)
