"""What the UI shows of a finished run."""

import re
from base64 import b64encode

from prefect.artifacts import create_markdown_artifact

from curation.files.hashing import fingerprint
from curation.flows import links
from curation.flows.chart import yield_chart
from curation.flows.markdown import table, verbatim
from curation.report.contact_sheet import contact_sheet
from curation.runs.history import HEADS, cells
from curation.runs.record import Json
from curation.runs.run import Run
from curation.runs.summary import funnel, summarise
from curation.tools import diff

RUNS_SHOWN = 30


def show(recipe: str, run: Run, previous: Run | None) -> None:
    """Add a run's artifacts. `previous` is what was `latest` when it started."""

    def add(kind: str, description: str, markdown: str) -> None:
        create_markdown_artifact(markdown, key(recipe, kind), description)

    if pages := links.markdown(recipe, run.location.name):
        add("links", "Open the run in the browser", pages)
    add("funnel", "What each step dropped", _funnel(run))
    add("groups", "The manifest by group", _groups(run))
    add("changes", "What changed since the last run", _changes(run, previous))
    if picture := contact_sheet(run):
        # An image artifact would print the whole data URI as text.
        source = f"data:image/jpeg;base64,{b64encode(picture).decode()}"
        add("contact-sheet", "Some of the selected faces", f"![Selected faces]({source})")


def show_history(recipe: str, rows: list[Json]) -> None:
    """The last runs, as a chart and as a table with the newest first."""
    rows = rows[-RUNS_SHOWN:]
    source = f"data:image/svg+xml;base64,{b64encode(yield_chart(rows).encode()).decode()}"
    lines = [
        (*cells(row), "" if row["removed"] else links.markdown(recipe, row["run"]))
        for row in reversed(rows)
    ]
    markdown = f"![The yield of each run]({source})\n\n{table((*HEADS, ''), lines)}"
    create_markdown_artifact(markdown, key(recipe, "history"), "The last runs and their yield")


def key(recipe: str, kind: str) -> str:
    """The UI keeps a history under each key. Keys take lower case, digits and dashes."""
    plain = re.sub("[^a-z0-9]+", "-", recipe.lower()).strip("-")
    return f"{plain}-{kind}" if plain == recipe else f"{plain}-{kind}-{fingerprint(recipe)[:6]}"


def _funnel(run: Run) -> str:
    rows = [(what, f"{images:,}", f"{people:,}") for what, images, people in funnel(run.record)]
    _, _, below_the_funnel = summarise(run).partition("\n\n")
    return f"{table(('', 'images', 'identities'), rows)}\n\n{verbatim([below_the_funnel])}"


def _groups(run: Run) -> str:
    groups = run.record["counts"]["groups"]
    total = sum(group["images"] for group in groups.values())
    rows = [
        (name, f"{each['identities']:,}", f"{each['images']:,}", f"{each['images'] / total:.1%}")
        for name, each in groups.items()
    ]
    return table(("group", "identities", "images", "share of images"), rows)


def _changes(run: Run, previous: Run | None) -> str:
    if previous is None:
        return "There is no earlier run to compare with."
    if previous.path == run.path:
        return "Nothing: the inputs and settings are unchanged, so the last run stands."
    return verbatim(diff.lines(diff.diff(previous, run)))
