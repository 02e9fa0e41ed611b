"""Links from the UI to a run's pages. They name no host, so they work through a tunnel."""

import os
from urllib.parse import quote

PREFIX = "/curate"
CATALOG = "CURATION_SERVED_CATALOG"
"""The variable that names the catalog whose runs our own server shows."""
PAGES = ("report", "review")


def markdown(recipe: str, run: str) -> str:
    """Nothing on somebody else's server, which has no such pages."""
    if CATALOG not in os.environ:
        return ""
    return " · ".join(f"[{page}]({PREFIX}/{quote(recipe)}/{run}/{page})" for page in PAGES)
