"""The decisions file: CSV as spreadsheets save it, or Parquet."""

import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from filelock import FileLock

from curation.decisions.decision import COLUMNS, Decision, refuse_contradictions
from curation.decisions.sheet import as_text, edit_csv, edit_parquet
from curation.errors import InputError
from curation.files.atomic import replacing
from curation.files.guard import real_path
from curation.sources.user_table import is_parquet, parse_table

__all__ = ["Decision", "change_decisions", "read_decisions"]

_HEADINGS: dict[str, Sequence[str]] = dict.fromkeys(COLUMNS, ()) | {
    # An unknown column is passed over, and a row without its key is about the whole identity.
    "key": ("keys", "file", "filename", "file_name", "path", "image", "image_key", "image_path"),
    "source": ("dataset",),
    "action": ("decision",),
    "note": ("notes",),
}


def read_decisions(path: Path) -> list[Decision]:
    """The file's rows, in its order. A wrong row or a contradiction is refused by its line."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the decisions {path}: {error.strerror}.") from error
    if not data.strip():
        raise InputError(f"{path} is empty. For no decisions, give it the header identity,action.")
    return _parse(data, str(path))


def change_decisions(
    path: Path, add: Sequence[Decision] = (), remove: Collection[Decision] = ()
) -> list[Decision]:
    """Add and remove rows in one step, beside other writers. A missing file is made.

    An added row replaces those about the same image or identity that it repeats or contradicts.

    Returns:
        The rows that went. Adding them and removing `add` undoes the change.

    Raises:
        InputError: The file is wrong, or would be. It is left as it was.
    """
    path, name = real_path(path), str(path)

    def goes(row: Decision) -> bool:
        return row in remove or any(
            new.contradicts(row) or (new.is_about_same(row) and new.action == row.action)
            for new in add
        )

    try:
        with FileLock(path.with_name(f".{path.name}.lock")):
            data = path.read_bytes() if path.exists() else b""
            gone = [row for row in _parse(data, name) if goes(row)]
            parquet = is_parquet(data) if data else path.suffix.lower() == ".parquet"
            edit = edit_parquet if parquet else edit_csv
            data = edit(data, name, _HEADINGS, {row.line for row in gone}, [r.cells for r in add])
            _parse(data, name)
            with replacing(path, mode=0o666) as scratch:
                scratch.write_bytes(data)
                if path.exists():
                    shutil.copymode(path, scratch)
    except OSError as error:
        raise InputError(f"Cannot write the decisions {name}: {error.strerror}.") from error
    return gone


def _parse(data: bytes, name: str) -> list[Decision]:
    if not data.strip():
        return []
    rows = parse_table(data, name, _HEADINGS, optional=set(COLUMNS) - {"identity", "action"})
    text = str if is_parquet(data) else as_text
    decisions = []
    for row in rows.iter_rows(named=True):
        row |= {column: text(row[column]) for column in COLUMNS if row[column]}
        row["action"] = (row["action"] or "").strip().lower()
        if not any(row[column] for column in COLUMNS):
            continue
        try:
            decisions.append(Decision(**row))
        except InputError as error:
            raise InputError(f"{name}, line {row['line']}: {error}") from None
    refuse_contradictions(decisions, name)
    return decisions
