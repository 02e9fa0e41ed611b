"""What a demo run found, against what was planted."""

import json
from pathlib import Path

import polars as pl

Tally = dict[str, int]

FAULTS = {
    "intruders": ("images.parquet", "key", "outlier"),
    "duplicate_identities": ("identities.parquet", "identity", "duplicate_identity"),
    "overlapping_identities": ("identities.parquet", "identity", "reference_overlap"),
    "repeated_images": ("images.parquet", "key", "duplicate_image"),
    "unreadable": ("images.parquet", "key", "unreadable"),
}
"""Each kind of fault, with the table, the column and the status that report it."""


def compare(run_folder: Path) -> dict[str, Tally]:
    """For each kind of fault: how many were planted and found, and the false alarms."""
    planted = json.loads((run_folder / "inputs" / "planted.json").read_text())
    result = {}
    for fault, (table, column, status) in FAULTS.items():
        dropped = set(pl.read_parquet(run_folder / table).filter(status=status)[column])
        # Of two duplicates either may go, but only one.
        cases = [case if isinstance(case, list) else [case] for case in planted[fault]]
        found = sum(not dropped.isdisjoint(case) for case in cases)
        result[fault] = {
            "planted": len(cases),
            "found": found,
            "false_alarms": len(dropped) - found,
        }
    return result


def lines(result: dict[str, Tally]) -> list[str]:
    rows = [
        f"{fault.replace('_', ' '):<24}{t['planted']:>8}{t['found']:>8}{t['false_alarms']:>14}"
        for fault, t in result.items()
    ]
    return [
        f"{'':<24}{'planted':>8}{'found':>8}{'false alarms':>14}",
        *rows,
        "The faces are drawn, and the model knows only drawn faces: both are for demonstration.",
    ]
