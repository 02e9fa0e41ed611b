"""Tells of a failed run, through the Prefect notification blocks that its recipe names."""

import asyncio
from contextlib import suppress
from typing import Any

from prefect import Flow, State
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.client.schemas.objects import FlowRun
from prefect.logging.loggers import flow_run_logger
from prefect.utilities.urls import url_for

from curation.config.catalog import Catalog
from curation.errors import InputError
from curation.progress import log


async def check(recipe: str, blocks: list[str]) -> None:
    """Only a warning, since the block is made in the UI of the server that is starting."""
    for name in blocks:
        try:
            await _load(name)
        except InputError as error:
            log.warning(f"{recipe}: {error}")


async def tell(flow: Flow[..., Any], run: FlowRun, state: State) -> None:
    """A flow's hook. The cause stays behind the password: it may name a real person's file."""
    logger = flow_run_logger(run, flow)
    subject = f"face-curation: a run of {run.parameters.get('recipe')} {state.type.value.lower()}"
    for name in _blocks(run.parameters):
        try:
            block = await _load(name)
            with block.raise_on_failure():
                body = f"{subject}. See why at {url_for(run)}"
                # Some blocks notify with a coroutine, and others at once.
                if asyncio.iscoroutine(sent := block.notify(body, subject)):
                    await sent
            logger.info(f"Notified {name}.")
        except InputError as error:
            logger.error(str(error))
        except Exception as error:
            # The error's own words may hold the block's secret address.
            logger.error(f"Could not notify {name} ({type(error).__name__}). Check the block.")


def _blocks(parameters: dict[str, Any]) -> list[str]:
    with suppress(InputError, KeyError):
        return list(Catalog.load(parameters.get("catalog")).job(parameters["recipe"]).notify)
    # A broken catalog is a failure to be told of too.
    return list(parameters.get("prefilled", {}).get("notify", []))


async def _load(name: str) -> NotificationBlock:
    try:
        block = await Block.aload(name)
    except (ValueError, KeyError):
        block = None
    if not isinstance(block, NotificationBlock):
        raise InputError(
            f"`notify` names '{name}', but the server has no such notification block that can be "
            "loaded. Add it under Blocks in the UI, or fix the name."
        )
    return block
