"""What a recipe's deployment should be, given the catalog and what was changed in the UI.

A deployment remembers what the catalog last said, in its parameter `prefilled`. Only what the
catalog has changed since is written, so the later edit wins, wherever it was made.
"""

from pathlib import Path
from typing import Any

from prefect._vendor.croniter import croniter
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import ConcurrencyLimitConfig
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule

from curation.config.catalog import Catalog
from curation.config.recipe import Job
from curation.config.settings import Settings
from curation.errors import InputError
from curation.flows import form
from curation.progress import log

TAG = "face-curation"
NOT_SERVED = "not-served"
"""The tag that tells our pause, which ends by itself, from a user's."""
SLUG = "catalog"
"""The name of the catalog's schedule, beside those added in the UI."""
REMOVED = "This recipe is no longer in the catalog. Put it back, or delete this deployment."
Plan = dict[str, Any]
"""What the catalog says of a recipe: each setting, `description`, `schedule` and `notify`."""


def plan(catalog: Catalog) -> dict[str, Plan]:
    """Datasets are not looked for here, so one that is missing fails only its own runs."""
    if not catalog.recipes:
        raise InputError(f"{catalog.path} has no recipes. Add one under `recipes`.")
    plans = {}
    for name in catalog.recipes:
        job = catalog.job(name)
        plans[name] = form.prefill(job) | {
            # Prefect would put the flow's docstring in place of an empty one.
            "description": job.description.strip() or "A recipe of the catalog.",
            "schedule": _cron(job, catalog.path),
            "notify": list(job.notify),
        }
    return plans


def _cron(job: Job, catalog: Path) -> dict[str, Any] | None:
    if job.schedule is None:
        return None
    cron, zone = job.schedule.cron, job.schedule.timezone
    try:
        schedule = CronSchedule(cron=cron, timezone=zone)
        croniter(cron).get_next()  # 30 February is well formed, but never comes.
    except ValueError:
        raise InputError(
            f"{catalog}: the recipe '{job.name}' has the schedule '{cron}', which is not a cron "
            "line that ever fires. Give minute, hour, day, month and weekday, such as '0 2 * * *'."
        ) from None
    return schedule.model_dump(mode="json")


def arguments(
    name: str, catalog: Path, new: Plan, deployed: DeploymentResponse | None
) -> dict[str, Any]:
    """The arguments of `Runner.add_flow`, which replaces all that it is not given again."""
    schedules = _schedules(deployed, new)
    values = new | (_edits(name, deployed, schedules.get(SLUG), new) if deployed else {})
    ours = schedules.pop(SLUG, None)
    if values["schedule"]:
        rest = dict(ours) if ours else {"slug": SLUG}
        schedules[SLUG] = DeploymentScheduleCreate(**rest | {"schedule": values["schedule"]})
    settings = {key: value for key, value in values.items() if key in Settings.model_fields}
    where = {"recipe": name, "catalog": str(catalog)}
    result = {
        "description": values["description"],
        "schedules": list(schedules.values()),
        "parameters": where | {"settings": settings, "prefilled": new},
        "tags": [TAG],
        "concurrency_limit": 1,
    }
    if deployed and not _from_first_release(deployed):
        limit = deployed.global_concurrency_limit
        options = dict(deployed.concurrency_options or {})
        result |= {
            "tags": [tag for tag in deployed.tags if tag != NOT_SERVED],
            "paused": deployed.paused and NOT_SERVED not in deployed.tags,
            "concurrency_limit": limit and ConcurrencyLimitConfig(limit=limit.limit, **options),
            "enforce_parameter_schema": deployed.enforce_parameter_schema,
        }
    return result


def _from_first_release(deployed: DeploymentResponse) -> bool:
    """Version 0.1 marked neither its pauses nor its schedules as its own."""
    return "schedule" not in deployed.parameters["prefilled"]


def _schedules(
    deployed: DeploymentResponse | None, new: Plan
) -> dict[str, DeploymentScheduleCreate]:
    """By their slugs, or else their ids."""
    if deployed is None:
        return {}
    stale = new["schedule"] if _from_first_release(deployed) else None
    kept = {"schedule", "active", "parameters", "slug"}
    return {
        each.slug or str(each.id): DeploymentScheduleCreate(**each.model_dump(include=kept))
        for each in deployed.schedules
        if each.schedule.model_dump(mode="json") != stale
    }


def _edits(
    name: str, deployed: DeploymentResponse, ours: DeploymentScheduleCreate | None, new: Plan
) -> Plan:
    """The changes made in the UI that still stand."""
    old = deployed.parameters["prefilled"]
    shown = deployed.parameters.get("settings", {}) | {
        "description": deployed.description or "",
        "schedule": ours and ours.schedule.model_dump(mode="json"),
    }
    edits = {
        key: value
        for key, value in form.changes(shown, old).items()
        if key in old and key in new and value != new[key]
    }
    standing = {key: value for key, value in edits.items() if new[key] == old[key]}
    if standing:
        log.info(f"{name}: as edited in the UI, not as in the catalog: {', '.join(standing)}.")
    if replaced := [key for key in edits if key not in standing]:
        log.warning(f"{name}: the catalog's change replaces the UI's: {', '.join(replaced)}.")
    return standing
