"""`curate history`."""

from curation.cli.console import show
from curation.cli.options import Json


def history(recipe: str, /, *, catalog: str | None = None, json: Json = False) -> None:
    """List a recipe's runs, oldest first, with their input, yield, change and outcome.

    Args:
        recipe: Its name.
        catalog: The catalog file. Default: data_catalog.yaml in this folder.
    """
    from curation import api
    from curation.runs.history import HEADS, cells

    rows = api.history(recipe, catalog)
    table = [(*HEADS, "run"), *((*cells(row), row["run"]) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map("{:{}{}}".format, line, "<>>>>><<", widths)).rstrip() for line in table]
    show("\n".join(lines) if rows else f"{recipe} has no runs yet.", rows, json)
