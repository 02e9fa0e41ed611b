"""`curate review`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from curation.cli.options import LocateFlags
from curation.config.recipe import locate as absolute


def review(
    run: str,
    /,
    *,
    decisions: str | None = None,
    port: int = 0,
    show_reference: Annotated[bool, Parameter(negative=())] = False,
    cache: str | None = None,
    locate: LocateFlags = (),
) -> None:
    """See every verdict in a browser, overrule some, and curate again.

    Args:
        run: The run folder.
        decisions: The file that decisions go to. Default: the run's own, or a new one beside it.
        port: The port on this machine's loopback. Default: a free one.
        show_reference: Show real people's faces and names, and those that resemble them.
        cache: The embedding store, if it has moved since the run.
    """
    from curation import api
    from curation.review.serve import serve
    from curation.review.site import make_site

    file, store = (
        Path(absolute(each, Path.cwd())) if each else None for each in (decisions, cache)
    )
    opened = api.open_run(run, locate)
    site = make_site(replace(opened, cache=store), file, show_reference=show_reference)

    def announce(address: str) -> None:
        print(f"Review:    {address}\nDecisions: {site.state.review.ledger.path}")
        print("The address is the password. Ctrl-C stops the site.", flush=True)

    with suppress(KeyboardInterrupt):
        serve(site, port, announce)
