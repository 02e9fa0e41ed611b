"""`curate explain`."""

from typing import Annotated

from cyclopts import Parameter

from curation.cli.console import show
from curation.cli.options import Json, LocateFlags


def explain(
    run: str,
    name: str,
    /,
    *,
    source: str | None = None,
    show_reference: Annotated[bool, Parameter(negative=())] = False,
    locate: LocateFlags = (),
    json: Json = False,
) -> None:
    """Say why an image or an identity was kept or dropped.

    Args:
        run: The run folder.
        name: An image's key or an identity. Its path on disk will do too.
        source: The source to look in, where several have that name.
        show_reference: Name the real person that was matched.
    """
    from curation import api
    from curation.tools.explain import lines

    answers = api.explain(run, name, source, show_reference=show_reference, locate=locate)
    show("\n".join(lines(answers)), answers, json)
