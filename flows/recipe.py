"""The flow that runs a recipe."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from prefect import State, flow
from prefect.states import Completed, Failed
from pydantic.json_schema import SkipJsonSchema

from curation.config.catalog import Catalog
from curation.errors import CurationError, GateError
from curation.flows import artifacts, form, notifications
from curation.flows.progress import shown_in_ui
from curation.flows.tasks import LASTING, SECONDS_BEFORE_RETRIES, Tasks
from curation.pipeline.history import curate_next
from curation.progress import log
from curation.runs.history import headline, history
from curation.runs.run import Run
from curation.runs.summary import summarise

_OPTIONS: dict[str, Any] = {
    "persist_result": False,
    "on_failure": [notifications.tell],
    "on_crashed": [notifications.tell],
}


@flow(name="curate-recipe", **_OPTIONS)
def curate_recipe(recipe: str, catalog: str | None = None, settings: form.Overrides = {}) -> State:  # noqa: B006
    """Run a recipe from the catalog.

    Args:
        recipe: Its name.
        catalog: The catalog file. Default: data_catalog.yaml in the working directory.
        settings: Changes for this run. A field left empty keeps the recipe's value.
    """
    return _run(recipe, catalog, settings)


@flow(name="curate", **_OPTIONS)
def served_recipe(
    recipe: SkipJsonSchema[str],
    catalog: SkipJsonSchema[str],
    prefilled: SkipJsonSchema[dict[str, Any]],
    settings: form.Overrides,
) -> State:
    """Run a recipe that `curate serve` offers.

    Args:
        settings: The recipe's settings. On Custom run, a change holds for that run. On the Edit
            page, it holds for every later run, until the catalog changes the same setting.
    """
    # Out of the terminal's group, Ctrl-C reaches only `curate serve`, which cancels its runs.
    os.setsid()
    return _run(recipe, catalog, form.changes(settings, prefilled))


def _run(recipe: str, catalog: str | None, overrides: Mapping[str, Any]) -> State:
    # Prefect ends a cancelled run's log with this, before its runner has set the true state.
    untrue = "Finished in state Running()"
    logging.getLogger("prefect.flow_runs").addFilter(lambda line: line.getMessage() != untrue)
    with shown_in_ui():
        try:
            return _Attempt(Catalog.load(catalog), recipe).run(overrides)
        except CurationError as error:
            log.error(str(error))
            return Failed(message=str(error))


class _Attempt:
    def __init__(self, catalog: Catalog, recipe: str) -> None:
        self.catalog, self.recipe, self.root = catalog, recipe, catalog.runs(recipe)
        self.tasks = Tasks()
        self.outcome: State = Completed()
        self.yielded = ""

    def run(self, overrides: Mapping[str, Any]) -> State:
        if overrides:
            log.info(f"Changed for this run: {', '.join(overrides)}.")
        try:
            self._curate(overrides)
        except GateError as error:
            log.error(str(error))
            self.outcome = Failed(message=f"{self.yielded} {error}")
        with _at_most_a_warning():
            artifacts.show_history(self.recipe, history(self.root))
        return self.outcome

    def _curate(self, overrides: Mapping[str, Any]) -> Run:
        """Tasks retry the steps. This retries what lies around them, such as joining a cluster."""
        job = self.catalog.job(self.recipe, overrides)
        for delay in SECONDS_BEFORE_RETRIES:
            try:
                return curate_next(job, self.root, self.tasks, self._show)
            except (CurationError, OSError) as error:
                if self.tasks.failed or isinstance(error, (*LASTING, PermissionError)):
                    raise
                log.warning(f"{error} Trying again in {delay} s.")
                time.sleep(delay)
        return curate_next(job, self.root, self.tasks, self._show)

    def _show(self, run: Run, previous: Run | None) -> None:
        self.yielded = headline(run.record, previous.record if previous else None)
        if previous and previous.path == run.path:
            message = f"{self.yielded} Nothing changed since {run.location}."
            self.outcome = Completed(name="Unchanged", message=message)
        else:
            self.outcome = Completed(message=f"{self.yielded} Published {run.location}.")
        log.info(f"Summary\n{summarise(run)}")
        with _at_most_a_warning():
            artifacts.show(self.recipe, run, previous)


@contextmanager
def _at_most_a_warning() -> Iterator[None]:
    """The run's fate is sealed by now, and its state must agree with `latest`."""
    try:
        yield
    except Exception as error:
        log.warning(f"Some artifacts could not be made: {error!r}")
