"""The commands that get a machine ready."""

import shlex

from curation.cli.console import show
from curation.cli.options import EmbedFlags, Json, SettingsFlags, given


def doctor(*, json: Json = False, settings: EmbedFlags = None) -> None:
    """Show which devices, runtimes and models are usable here, and how to fix the rest."""
    from curation import api

    findings = api.doctor(**given(settings))
    lines = [f"{'ok' if f['usable'] else 'no':<4}{f['what']:<22} {f['detail']}" for f in findings]
    show("\n".join(lines), findings, json)


def fetch(
    recipe: str,
    /,
    *,
    out: str,
    catalog: str | None = None,
    json: Json = False,
    settings: SettingsFlags = None,
) -> None:
    """Download a recipe's models into a folder, to take to a machine with no network.

    Args:
        recipe: Its name.
        out: The folder.
        catalog: The catalog file. Default: data_catalog.yaml in this folder.
    """
    from curation import api

    result = api.fetch(recipe, out, catalog, **given(settings))
    lines = [f"{name}: {path}" for name, path in result["models"].items()]
    variables = " ".join(f"{k}={shlex.quote(v)}" for k, v in result["environment"].items())
    advice = f"Copy the folder to the other machine, and point these at it:\n  export {variables}"
    show("\n".join([*lines, advice]) if lines else f"{recipe} downloads nothing.", result, json)
