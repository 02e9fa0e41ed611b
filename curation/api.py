"""The Python API. Settings are keyword arguments, named as in `curation.config.settings`.

Each function imports its own part of the package, so that a quick question starts quickly.
"""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from curation.config.keywords import EmbedKeywords, Keywords, TrainKeywords, documented
from curation.config.messages import validated
from curation.config.recipe import Job, name_datasets, with_located_files
from curation.config.recipe import locate as absolute
from curation.config.settings import EmbedSettings, Settings
from curation.config.training import TrainOptions
from curation.errors import InputError
from curation.files.urls import Place, as_place
from curation.runs.run import Run
from curation.runs.whereabouts import Locate, input_names, located_paths

if TYPE_CHECKING:
    from PIL.Image import Image

    from curation.runs.views import RunViews
    from curation.tools.verify import Verification

Location = str | Path
Locations = Location | Iterable[Location]
Datasets = Locations | Any
"""Locations, tables in memory, or a list of both."""
Result = dict[str, Any]
"""What the command of the same name prints with `--json`."""


@documented(Settings)
def clean(
    sources: Datasets, out: Location, references: Datasets = (), **settings: Unpack[Keywords]
) -> Run:
    """Curate some sources against some references, and publish the run at `out`.

    In place of a path, each may be a Polars, pandas or Arrow table, a dict of columns,
    `(vectors, identities)`, or for a reference a matrix of centres.
    """
    from curation.pipeline.curate import curate

    checked = validated(Settings, _here(settings))
    paths = _saved(sources, "source", checked.cache_folder)
    datasets = name_datasets(paths + _saved(references, "reference", checked.cache_folder))
    values = {
        "sources": datasets[: len(paths)],
        "references": datasets[len(paths) :],
        "settings": checked,
    }
    return curate(validated(Job, values), _place(out))


@documented(Settings)
def run(
    recipe: str,
    catalog: Location | None = None,
    out: Location | None = None,
    **settings: Unpack[Keywords],
) -> Run:
    """Run a catalog's recipe. Without `out`, the run joins the recipe's folder of runs."""
    from curation.config.catalog import Catalog
    from curation.pipeline.curate import curate
    from curation.pipeline.history import curate_next, latest

    recipes = Catalog.load(catalog)
    job = recipes.job(recipe, settings)
    if out is None:
        return curate_next(job, recipes.runs(recipe))
    compared = job.gates.max_yield_fall is not None
    return curate(job, _place(out), latest=latest(recipes.runs(recipe)) if compared else None)


def history(recipe: str, catalog: Location | None = None) -> list[Result]:
    """A recipe's runs, oldest first, with those that were rejected or have been removed."""
    from curation.config.catalog import Catalog
    from curation.runs.history import history

    recipes = Catalog.load(catalog)
    # A recipe that has left the catalog still has its runs.
    if not (rows := history(recipes.runs(recipe))):
        recipes.job(recipe)
    return rows


@documented(Settings)
def demo(out: Location = "demo-run", **settings: Unpack[Keywords]) -> Run:
    """Curate a small set of drawn faces with planted faults. Nothing is downloaded."""
    from curation.config.catalog import DEMO, Catalog
    from curation.config.yaml_file import YamlFile
    from curation.pipeline.curate import curate

    return curate(Catalog(YamlFile(Path.cwd(), {})).job(DEMO, settings), _place(out))


@documented(EmbedSettings)
def embed(source: Location, out: Location, **settings: Unpack[EmbedKeywords]) -> Result:
    """Write a source's embedding table to the Parquet file `out`, and return its counts."""
    from curation.tools.embed import embed_table

    [dataset] = name_datasets(_located(source))
    return embed_table(dataset, _path(out), _embedding(settings))


@documented(EmbedSettings)
def probe(
    source: Location,
    out: Location,
    labels: Location | None = None,
    fold: Mapping[str, str] | None = None,
    column: str | Sequence[str] = (),
    **settings: Unpack[EmbedKeywords],
) -> Result:
    """Fit a labeller of ethnicity, or of other columns, on a labelled set. Save it at `out`."""
    from curation.tools.probe import make_probe

    [dataset] = name_datasets(_located(source))
    own = validated(Settings, _here({"labels": labels, "fold": fold or {}, "balance_by": column}))
    return make_probe(
        dataset, own.labels, _path(out), _embedding(settings), own.fold, own.attributes
    )


@documented(EmbedSettings)
def verify(
    run: Run | Location, locate: Locate = (), **settings: Unpack[EmbedKeywords]
) -> "Verification":
    """Check a run's promises again. `settings` say where its model or store is now."""
    from curation.tools.verify import verify

    _embedding(settings)
    return verify(Run.unchecked(run, locate), _here(settings))


def explain(
    run: Run | Location,
    name: str,
    source: str | None = None,
    *,
    show_reference: bool = False,
    locate: Locate = (),
) -> list[Result]:
    """Why the image or identity of this name was kept or dropped: one answer for each."""
    from curation.tools.explain import explain

    return explain(open_run(run, locate), name, source=source, show_reference=show_reference)


def diff(old: Run | Location, new: Run | Location, locate: Locate = ()) -> Result:
    """What came and went between two runs, and which settings or inputs differ."""
    from curation.tools.diff import diff

    runs = open_run(old), open_run(new)
    located_paths(locate, [name for each in runs for name in input_names(each.record)])
    return diff(*runs)


@documented(EmbedSettings)
def sweep(
    run: Run | Location,
    vary: Sequence[str] = (),
    at: Sequence[float] = (),
    false_alarm_rate: float = 0.01,
    locate: Locate = (),
    **settings: Unpack[EmbedKeywords],
) -> Result:
    """What other thresholds would keep. `settings` say where the model or store is now."""
    from curation.tools.sweep import sweep

    _embedding(settings)
    return sweep(open_run(run, locate), vary, at, false_alarm_rate, _here(settings))


def export(run: Run | Location, out: Location, locate: Locate = (), **options: Any) -> Result:
    """Write a run's images for a trainer. `options` are `ExportOptions`, and need `format`."""
    from curation.outputs.export.publish import export

    return export(open_run(run, locate), _path(out), **options) | {"path": str(_path(out))}


@documented(TrainOptions, EmbedSettings)
def train(
    run: Run | Location,
    out: Location,
    real: Locations = (),
    locate: Locate = (),
    **settings: Unpack[TrainKeywords],
) -> Result:
    """Fine-tune `model` on a run, or train ir50 from scratch. Also takes `TrainOptions`."""
    from curation.training.train import train

    given: dict[str, Any] = dict(settings)
    options = {name: given.pop(name) for name in TrainOptions.model_fields if name in given}
    if "model" not in settings:
        options["scratch"] = options.get("scratch") or "ir50"
    elif options.get("scratch"):
        raise InputError("--model fine-tunes a network and --scratch makes one. Give only one.")
    names = [str(each) for each in _listed(real)]
    training, embedding = validated(TrainOptions, options), _embedding(given)
    return train(open_run(run, locate), names, training, embedding, _path(out))


@documented(EmbedSettings)
def evaluate(
    pairs: Location,
    images: Location | None = None,
    *,
    threshold: float | None = None,
    baseline: float | Location | None = None,
    occlude: str | Sequence[str] = (),
    scores: Location | None = None,
    det: Location | None = None,
    **settings: Unpack[EmbedKeywords],
) -> Result:
    """Score `model` on a file of pairs."""
    from curation.evaluation.evaluate import evaluate

    return evaluate(
        pairs,
        images,
        _embedding(settings),
        threshold=threshold,
        baseline=baseline,
        occlude=[occlude] if isinstance(occlude, str) else occlude,
        scores=scores,
        det=det,
    )


def validation_sets(
    run: Run | Location,
    out: Location,
    pairs: int = 6000,
    seed: int = 0,
    detector: str | None = None,
    locate: Locate = (),
) -> Result:
    """Build plain, barred and masked validation sets from a run's held-out identities."""
    from curation.tools.validation_sets import build_validation_sets

    return build_validation_sets(
        open_run(run, locate), _path(out), pairs=pairs, seed=seed, detector=detector
    )


@documented(EmbedSettings)
def doctor(**settings: Unpack[EmbedKeywords]) -> list[Result]:
    """Which devices, runtimes and models are usable here, and how to fix the rest."""
    from curation.tools.doctor import examine

    return [finding._asdict() for finding in examine(_embedding(settings))]


@documented(Settings)
def fetch(
    recipe: str, out: Location, catalog: Location | None = None, **settings: Unpack[Keywords]
) -> Result:
    """Download a recipe's models into the folder `out`, for a machine with no network."""
    from curation.config.catalog import Catalog
    from curation.tools.fetch import fetch_models

    return fetch_models(Catalog.load(catalog).job(recipe, settings), _path(out))


def open_run(run: Run | Location, locate: Locate = ()) -> Run:
    """A run's record and tables. A run whose files have been changed is refused.

    Args:
        locate: Where its inputs are now, by the name of a source or reference, `model` or
            `detector`. Every function that takes a run takes this too.
    """
    return Run.open(run, locate)


def open_runs(root: Location = "runs") -> "RunViews":
    """Polars and DuckDB views over all the runs in a catalog's or a recipe's folder or URL."""
    from curation.runs.views import RunViews

    return RunViews.under(_place(root))


def read_image(run: Run | Location, row: Mapping[str, Any], locate: Locate = ()) -> "Image":
    """The aligned 112x112 PIL image of a row of the run's manifest or images, given as a dict."""
    from curation.runs.rows import read_image

    return read_image(
        run if isinstance(run, Run) and not locate else Run.unchecked(run, locate), row
    )


def _listed(paths: Locations) -> Iterable[Location]:
    return [paths] if isinstance(paths, Location) else paths


def _located(paths: Locations) -> list[str]:
    return [absolute(path, Path.cwd()) for path in _listed(paths)]


def _place(location: Location) -> Place:
    return as_place(absolute(location, Path.cwd()))


def _saved(datasets: Datasets, role: str, cache: Path) -> list[str]:
    """Where each dataset is, once those in memory have been saved."""
    from curation.datasets.in_memory import is_in_memory, save_table

    paths = []
    for number, each in enumerate([datasets] if is_in_memory(datasets) else _listed(datasets), 1):
        if is_in_memory(each):
            each = save_table(each, role if number == 1 else f"{role}{number}", cache)
        elif not isinstance(each, str | PathLike):
            raise InputError(f"A {role} is a path or a table, and this is a {type(each).__name__}.")
        paths += _located(Path(each) if isinstance(each, PathLike) else each)
    return paths


def _path(location: Location) -> Path:
    if "://" in str(location):
        raise InputError(
            f"--out {location} is a URL, which only a run can be written to. Write to a disk, and "
            "copy it from there."
        )
    return Path(absolute(location, Path.cwd()))


def _here(settings: Mapping[str, Any]) -> dict[str, Any]:
    return with_located_files(settings, Path.cwd())


def _embedding(settings: Mapping[str, Any]) -> EmbedSettings:
    return validated(EmbedSettings, _here(settings))
