"""Apply: the run's own curation again, with the decisions, from stored embeddings."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from curation import progress
from curation.config.messages import validated
from curation.config.recipe import Job
from curation.errors import CurationError, InputError
from curation.runs.history import RUN_NAME, is_rejected
from curation.runs.mirror import LATEST
from curation.runs.run import Run


@dataclass
class Applying:
    """Runs in a thread of its own. A page reads how far it is."""

    step: str = "read"
    share: float | None = None
    """Of the work in hand, where that is counted."""
    error: str | None = None
    done: bool = False

    def start(self, run: Run, decisions: Path, finish: Callable[[Run], None]) -> None:
        def work() -> None:
            progress.display.set(self._display)
            try:
                finish(curate_again(run, decisions, lambda step: setattr(self, "step", step)))
            except (CurationError, OSError) as error:
                self.error = str(error)
            except Exception as error:
                self.error = f"{error!r}. The terminal has the details."
                raise
            finally:
                self.done = True

        threading.Thread(target=work, daemon=True).start()

    @contextmanager
    def _display(self, title: str, total: int, unit: str) -> Iterator[progress.Advance]:
        def advance(count: int) -> None:
            self.share = (self.share or 0) + count / max(total, 1)

        yield advance
        self.share = None


def curate_again(run: Run, decisions: Path, announce: Callable[[str], None]) -> Run:
    """Replace the run in one step, once the new one is whole. A recipe's gets a successor."""
    from curation.datasets.embedding import EmbeddingWork
    from curation.pipeline.context import Context
    from curation.pipeline.curate import curate
    from curation.pipeline.history import curate_next
    from curation.pipeline.runner import Result

    instead = f"Curate it from the terminal, with --decisions {decisions}."
    if run.record["refine"]:
        raise InputError(f"This run fine-tunes a model, which embeds again. {instead}")

    def runner(name: str, work: Callable[[], Result], /) -> Result:
        announce("load embeddings" if name == "embed" else name)
        if isinstance(context := work(), Context):
            for each in context.inputs.all:
                if each.fingerprint != run.entry(each.name)["fingerprint"]:
                    raise InputError(f"{each.name} has changed since the run. {instead}")
            inputs, rest = context.inputs, (context.settings, context.workers)
            if inputs.model and (missing := EmbeddingWork(inputs.all, inputs.model, *rest).missing):
                raise InputError(f"The store lacks {missing:,} of the run's embeddings. {instead}")
        return context

    job = _job(run, decisions)
    if is_of_recipe(run):
        return Run.open(curate_next(job, run.location.parent, runner))
    return curate(job, run.location, runner)


def is_of_recipe(run: Run) -> bool:
    """Whether it is one of the dated runs beside a `latest` link, or a rejected one."""
    return bool(RUN_NAME.fullmatch(run.location.name)) and (
        run.url is not None or is_rejected(run.path) or run.path.with_name(LATEST).is_symlink()
    )


def _job(run: Run, decisions: Path) -> Job:
    record = run.record
    settings = run.settings.model_dump() | {"decisions": decisions}
    if settings["scheduler"]:
        settings |= {"scheduler": None, "device": "auto"}
    values = {"name": record["recipe"], "gates": record["gates"], "drawn": record["drawn"]}
    datasets = {"sources": run.sources, "references": run.references}
    return validated(Job, values | datasets | {"settings": settings})
