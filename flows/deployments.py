"""One deployment for each recipe, kept in step with the catalog while runs are served."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from httpx import HTTPError
from prefect import get_client
from prefect._vendor.croniter import croniter
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import DeploymentApplyError
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from curation.config.catalog import Catalog
from curation.config.recipe import Job
from curation.errors import CurationError, InputError
from curation.flows import form
from curation.flows.recipe import served_recipe
from curation.progress import log

TAG = "face-curation"
SECONDS_BETWEEN_LOOKS = 2
Plans = dict[str, dict[str, Any]]
"""For each recipe, the arguments that make its deployment."""


def plan(catalog: Catalog) -> Plans:
    """Datasets are not looked for here, so one that is missing fails only its own runs."""
    if not catalog.recipes:
        raise InputError(f"{catalog.path} has no recipes. Add one under `recipes`.")
    plans = {}
    for name in catalog.recipes:
        job = catalog.job(name)
        values = form.prefill(job)
        where = {"recipe": name, "catalog": str(catalog.path)}
        plans[name] = {
            "description": job.description,
            "schedules": _schedules(job, catalog.path),
            "parameters": where | {"settings": values, "prefilled": values},
        }
    return plans


def _schedules(job: Job, catalog: Path) -> list[Any]:
    if job.schedule is None:
        return []
    cron, zone = job.schedule.cron, job.schedule.timezone
    try:
        CronSchedule(cron=cron, timezone=zone)
        croniter(cron).get_next()  # 30 February is well formed, but never comes.
    except ValueError:
        raise InputError(
            f"{catalog}: the recipe '{job.name}' has the schedule '{cron}', which is not a cron "
            "line that ever fires. Give minute, hour, day, month and weekday, such as '0 2 * * *'."
        ) from None
    return [Cron(cron, timezone=zone)]


class Service:
    """Offers a catalog's recipes and runs them, each run in a process of its own."""

    def __init__(self, catalog: Path, server: BaseProcess | None) -> None:
        """`server` is our own Prefect server, or None on somebody else's."""
        self.catalog, self.server = catalog, server
        self.runner = Runner(query_seconds=SECONDS_BETWEEN_LOOKS)
        self.plans: Plans = {}

    async def run(self, plans: Plans, ready: Callable[[], None]) -> None:
        if self.server:
            await _close_abandoned_runs()
        await self._apply(plans)
        ready()
        # The runner answers SIGTERM by cancelling its runs and pausing the schedules.
        signal.signal(signal.SIGINT, self.runner.handle_sigterm)
        work = asyncio.create_task(self.runner.start())
        follow = asyncio.create_task(self._follow_catalog())
        while not work.done():
            await asyncio.wait([work], timeout=1)
            if self.server and not self.server.is_alive():
                raise CurationError("The Prefect server stopped. Start `curate serve` again.")
        follow.cancel()
        work.result()

    async def _apply(self, plans: Plans) -> None:
        for name, arguments in plans.items():
            # Applying it again would undo a pause made in the UI.
            if self.plans.get(name) != arguments:
                await self.runner.aadd_flow(
                    served_recipe,
                    name=name,
                    tags=[TAG],
                    concurrency_limit=1,
                    entrypoint_type=EntrypointType.MODULE_PATH,
                    **arguments,
                )
        async with get_client() as client:
            ours = DeploymentFilter(tags={"all_": [TAG]})
            for each in await client.read_deployments(deployment_filter=ours):
                if each.parameters.get("catalog") == str(self.catalog) and each.name not in plans:
                    await client.pause_deployment(each.id)
        self.plans = plans

    async def _follow_catalog(self) -> None:
        seen = None
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            # An editor may be replacing the file, or the server away. The next look tries again.
            with suppress(OSError, HTTPError, DeploymentApplyError):
                if (content := self.catalog.read_bytes()) != seen:
                    await self._reload()
                    seen = content

    async def _reload(self) -> None:
        try:
            plans = plan(Catalog.load(self.catalog))
        except InputError as error:
            log.warning(f"{error} The deployments stay as they were.")
            return
        if plans != self.plans:
            await self._apply(plans)
            log.info(f"Updated the deployments from {self.catalog}.")


async def _close_abandoned_runs() -> None:
    """A run that was killed with its server would hold its recipe's place in the queue for ever."""
    unfinished = FlowRunFilter(state={"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}})
    async with get_client() as client:
        for run in await client.read_flow_runs(flow_run_filter=unfinished):
            why = "`curate serve` was killed. The next run resumes the work."
            await client.set_flow_run_state(run.id, Crashed(message=why), force=True)
