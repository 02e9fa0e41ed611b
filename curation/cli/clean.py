"""The commands that make a run."""

from typing import TYPE_CHECKING, Any

from curation.cli.console import show
from curation.cli.options import Json, SettingsFlags, given

if TYPE_CHECKING:
    from curation.runs.run import Run


def clean(
    *source: str,
    out: str,
    reference: tuple[str, ...] = (),
    json: Json = False,
    settings: SettingsFlags = None,
) -> None:
    """Curate synthetic faces into a manifest: the list of images to train on.

    Args:
        source: Folders, archives, RecordIO or embedding tables of synthetic faces.
        out: The run's folder or URL. An earlier run there is replaced once this one succeeds.
        reference: A set of real people whom no face may resemble. Repeat it for several.
    """
    from curation import api

    _show(api.clean(source, out, reference, **given(settings)), json)


def run(
    recipe: str,
    /,
    *,
    catalog: str | None = None,
    out: str | None = None,
    json: Json = False,
    settings: SettingsFlags = None,
) -> None:
    """Run a recipe from the catalog.

    Args:
        recipe: Its name.
        catalog: The catalog file. Default: data_catalog.yaml in this folder.
        out: The run folder. Default: a new one under runs/RECIPE, linked as `latest`.
    """
    from curation import api

    _show(api.run(recipe, catalog, out, **given(settings)), json)


def demo(*, out: str = "demo-run", json: Json = False, settings: SettingsFlags = None) -> None:
    """Curate drawn faces with planted faults. It needs no data and downloads nothing.

    Args:
        out: The run folder.
    """
    from curation import api

    _show(api.demo(out, **given(settings)), json)


def _show(run: "Run", as_json: bool) -> None:
    from curation.runs.summary import summarise

    text = summarise(run)
    data: dict[str, Any] = run.record | {"path": str(run.location)}
    if run.record["drawn"]:
        from curation.drawn import score

        planted = score.compare(run.path)
        text, data = "\n".join([*score.lines(planted), "", text]), data | {"planted": planted}
    show(text, data, as_json)
