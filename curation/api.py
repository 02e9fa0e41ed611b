"""The Python API. Settings are keyword arguments, named as in `curation.settings.Settings`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from curation.catalog import DEMO, Catalog
from curation.errors import InputError
from curation.outputs import diff as differences
from curation.outputs import explain as explaining
from curation.outputs.run import Run
from curation.pipeline import verify as verification
from curation.pipeline.curate import curate
from curation.pipeline.embed_table import embed_table
from curation.pipeline.history import curate_next
from curation.recipe import Job, locate, name_datasets, with_located_files
from curation.settings import EmbedSettings, Settings
from curation.validation import validated
from curation.yaml_file import YamlFile

Location = str | Path


def clean(
    sources: Location | Iterable[Location],
    out: Location,
    references: Location | Iterable[Location] = (),
    **settings: Any,
) -> Run:
    """Curate some sources against some references, and publish the run at `out`."""
    paths = _located(sources)
    datasets = name_datasets(paths + _located(references))
    values = {
        "sources": datasets[: len(paths)],
        "references": datasets[len(paths) :],
        "settings": validated(Settings, _here(settings)),
    }
    return curate(validated(Job, values), _path(out))


def run(
    recipe: str, catalog: Location | None = None, out: Location | None = None, **settings: Any
) -> Run:
    """Run a catalog's recipe. Without `out`, the run joins the recipe's folder of runs."""
    recipes = Catalog.load(catalog)
    job = recipes.job(recipe, settings)
    return curate(job, _path(out)) if out else curate_next(job, recipes.runs(recipe))


def demo(out: Location = "demo-run", **settings: Any) -> Run:
    """Curate a small set of drawn faces with planted faults. Nothing is downloaded."""
    return curate(Catalog(YamlFile(Path.cwd(), {})).job(DEMO, settings), _path(out))


def embed(source: Location, out: Location, **settings: Any) -> dict[str, Any]:
    """Write a source's embedding table to the Parquet file `out`, and return its counts."""
    [dataset] = name_datasets(_located(source))
    return embed_table(dataset, _path(out), validated(EmbedSettings, _here(settings)))


def verify(run: Run | Location, **settings: Any) -> verification.Verification:
    """Check a run's promises again. `settings` say where its model or store is now."""
    validated(EmbedSettings, settings)
    return verification.verify(open_run(run), _here(settings))


def explain(
    run: Run | Location, name: str, source: str | None = None, *, show_reference: bool = False
) -> list[dict[str, Any]]:
    """Why the image or identity of this name was kept or dropped: one answer for each."""
    return explaining.explain(open_run(run), name, source=source, show_reference=show_reference)


def diff(old: Run | Location, new: Run | Location) -> dict[str, Any]:
    """What came and went between two runs, and which settings or inputs differ."""
    return differences.diff(open_run(old), open_run(new))


def sweep(
    run: Run | Location,
    vary: Sequence[str] = (),
    at: Sequence[float] = (),
    false_alarm_rate: float = 0.01,
    **settings: Any,
) -> dict[str, Any]:
    """What other thresholds would keep. `settings` say where the model or store is now."""
    from curation.pipeline.sweep import sweep

    validated(EmbedSettings, settings)
    return sweep(open_run(run), vary, at, false_alarm_rate, _here(settings))


def open_run(run: Run | Location) -> Run:
    return run if isinstance(run, Run) else Run.open(run)


def _located(paths: Location | Iterable[Location]) -> list[str]:
    return [
        locate(path, Path.cwd()) for path in ([paths] if isinstance(paths, Location) else paths)
    ]


def _path(location: Location) -> Path:
    if "://" in str(location):
        raise InputError(f"--out {location} is a URL. Write to a folder, and copy it from there.")
    return Path(locate(location, Path.cwd()))


def _here(settings: dict[str, Any]) -> dict[str, Any]:
    return with_located_files(settings, Path.cwd())
