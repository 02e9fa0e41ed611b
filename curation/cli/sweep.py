"""`curate sweep`."""

from typing import Any, Literal

from curation.cli.console import show
from curation.cli.options import Json, LocateFlags
from curation.runs.wording import printable


def sweep(
    run: str,
    /,
    *,
    vary: tuple[Literal["identity", "overlap", "copy", "neighbour"], ...] = (),
    at: tuple[float, ...] = (),
    false_alarm_rate: float = 0.01,
    cache: str | None = None,
    model: str | None = None,
    locate: LocateFlags = (),
    json: Json = False,
) -> None:
    """Show what other thresholds would keep, and how often strangers match by chance.

    Args:
        run: The run folder.
        vary: The threshold to vary; repeat it for several. Default: identity and overlap.
        at: A value to try; repeat it for several. Default: 0.3 to 0.7 in steps of 0.05.
        false_alarm_rate: The share of strangers that the suggested thresholds may match.
        cache: The embedding store, if it has moved since the run.
        model: The run's model file, if it has moved.
    """
    from curation import api

    moved: dict[str, Any] = {
        name: value for name, value in (("cache", cache), ("model", model)) if value
    }
    result = api.sweep(
        run, vary=vary, at=at, false_alarm_rate=false_alarm_rate, locate=locate, **moved
    )
    lines = [line for name, rows in result["kept"].items() for line in _kept(name, rows)]
    lines += _false_alarms(result["false_alarms"]) if result["false_alarms"] else []
    lines += [f"Note: {note}" for note in result["notes"]]
    show("\n".join(map(printable, lines)).rstrip(), result, json)


def _threshold(row: dict[str, Any]) -> str:
    """A measured one has a value for each source."""
    values = row["measured"].values() if row["threshold"] is None else [row["threshold"]]
    return ", ".join(f"{value:g}" for value in dict.fromkeys(values))


def _kept(name: str, rows: list[dict[str, Any]]) -> list[str]:
    groups = sorted({group for row in rows for group in row["groups"]})
    groups = [] if groups == ["unlabelled"] else groups
    table = [[f"--{name}-threshold", "clean", "selected", *groups]]
    for row in rows:
        cells = [row["clean"], row["selected"], *(row["groups"].get(group) for group in groups)]
        counts = [f"{c['identities']:,} / {c['images']:,}" if c else "0 / 0" for c in cells]
        table.append([_threshold(row) + " (this run)" * row["current"], *counts])
    refusals = [f"At {_threshold(r)} a run stops: {r['refused']}" for r in rows if "refused" in r]
    return ["Identities / images kept", *_aligned(table), *refusals, ""]


def _false_alarms(alarms: dict[str, Any]) -> list[str]:
    checks = alarms["checks"].values()
    table = [["threshold", *alarms["checks"]], ["strangers tried"]]
    table[1] += [f"{check['strangers']:,}" for check in checks]
    for place, threshold in enumerate(alarms["thresholds"]):
        table.append([f"{threshold:g}", *(f"{check['rates'][place]:.2%}" for check in checks)])
    table.append([f"threshold for {alarms['rate'] * 100:g}%"])
    table[-1] += ["too few" if c["threshold"] is None else f"{c['threshold']:.3f}" for c in checks]
    return [
        f"How often a stranger matches someone among {alarms['people']:,} people in "
        f"{alarms['images']:,} images",
        *_aligned(table),
        "--overlap-threshold decides on centres and images, and --copy-threshold on copies.",
        "",
    ]


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    ]
