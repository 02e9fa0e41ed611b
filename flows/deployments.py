"""One deployment for each recipe, kept in step with the catalog while runs are served."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

from httpx import HTTPError
from prefect import State, get_client
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import DeploymentApplyError
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogHandler
from prefect.runner import Runner
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from curation.config.catalog import Catalog
from curation.errors import CurationError, InputError
from curation.flows import notifications
from curation.flows.plans import NOT_SERVED, REMOVED, SLUG, Plan, arguments, plan
from curation.flows.recipe import served_recipe
from curation.progress import log

SECONDS_BETWEEN_LOOKS = 2


class Service:
    """Offers a catalog's recipes and runs them, each run in a process of its own."""

    def __init__(self, catalog: Path, server: BaseProcess | None) -> None:
        """`server` is our own Prefect server, or None on somebody else's."""
        self.catalog, self.server = catalog, server
        self.runner = Runner(query_seconds=SECONDS_BETWEEN_LOOKS, pause_on_shutdown=False)
        self.applied: dict[str, Plan] = {}

    async def run(self, plans: dict[str, Plan], ready: Callable[[], None]) -> None:
        if self.server:
            await _close_abandoned_runs()
        await self._apply(plans)
        ready()
        # The runner answers SIGTERM by cancelling its runs.
        signal.signal(signal.SIGINT, self.runner.handle_sigterm)
        work = asyncio.create_task(self.runner.start())
        follow = asyncio.create_task(self._follow_catalog())
        while not work.done():
            await asyncio.wait([work], timeout=1)
            if self.server and not self.server.is_alive():
                raise CurationError("The Prefect server stopped. Start `curate serve` again.")
        follow.cancel()
        async with get_client() as client:
            for each in await self._deployments(client):
                await _pause(client, each)
        await APILogHandler.aflush()  # While there is a server to take the last lines.
        work.result()

    async def _deployments(self, client: PrefectClient) -> list[DeploymentResponse]:
        flow = FlowFilter(name={"any_": [served_recipe.name]})
        return [
            each
            for each in await client.read_deployments(flow_filter=flow)
            if Path(each.parameters.get("catalog", "")).resolve() == self.catalog.resolve()
        ]

    async def _apply(self, plans: dict[str, Plan]) -> bool:
        """Returns whether anything changed. Writing a deployment recreates its upcoming runs."""
        async with get_client() as client:
            deployed = {each.name: each for each in await self._deployments(client)}
            # These are still served, or a run of one would wait for ever instead of failing.
            removed = {
                name: {"schedule": None} | each.parameters["prefilled"] | {"description": REMOVED}
                for name, each in deployed.items()
                if name not in plans
            }
            changed = {
                name: new
                for name, new in (plans | removed).items()
                if name not in deployed or new != self.applied.get(name)
            }
            for name, new in changed.items():
                await self._deploy(client, name, new, deployed.get(name), name in removed)
                self.applied[name] = new
        return bool(changed)

    async def _deploy(
        self,
        client: PrefectClient,
        name: str,
        new: Plan,
        deployed: DeploymentResponse | None,
        removed: bool,
    ) -> None:
        given = arguments(name, self.catalog, new, deployed)
        if removed and not given.get("paused"):
            given |= {"paused": True, "tags": [*given["tags"], NOT_SERVED]}
        if deployed and all(each.slug != SLUG for each in given["schedules"]):
            # Prefect keeps a schedule with a slug that it is not given.
            for each in deployed.schedules:
                if each.slug == SLUG:
                    await client.delete_deployment_schedule(deployed.id, each.id)
        await self.runner.aadd_flow(
            served_recipe, name=name, entrypoint_type=EntrypointType.MODULE_PATH, **given
        )
        await notifications.check(name, new.get("notify", []))

    async def _follow_catalog(self) -> None:
        seen = None
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            # An editor may be replacing the file, or the server away. The next look tries again.
            with suppress(OSError, HTTPError, DeploymentApplyError, ObjectNotFound):
                if (content := self.catalog.read_bytes()) != seen:
                    await self._reload()
                    seen = content

    async def _reload(self) -> None:
        try:
            plans = plan(Catalog.load(self.catalog))
        except InputError as error:
            log.warning(f"{error} The deployments stay as they were.")
            return
        if await self._apply(plans):
            log.info(f"Updated the deployments from {self.catalog}.")


async def _pause(client: PrefectClient, deployment: DeploymentResponse) -> None:
    if not deployment.paused:
        tags = [*deployment.tags, NOT_SERVED]
        await client.update_deployment(deployment.id, DeploymentUpdate(tags=tags))
        await client.pause_deployment(deployment.id)


async def _close_abandoned_runs() -> None:
    """A run that was killed with its server would hold its recipe's place in the queue for ever."""
    unfinished = FlowRunFilter(state={"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}})
    async with get_client() as client:
        for run in await client.read_flow_runs(flow_run_filter=unfinished):
            why = "`curate serve` was killed. The next run resumes the work."
            state: State = Crashed(message=why)
            await client.set_flow_run_state(run.id, state, force=True)
            await notifications.tell(served_recipe, run, state)
