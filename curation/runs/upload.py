"""Publish a run in a folder or at a URL, whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from curation.errors import CurationError, InputError
from curation.files.atomic import private_folder
from curation.files.guard import Output
from curation.files.hashing import content_hash
from curation.files.publishing import locked, output_folder, publishing
from curation.files.urls import Place, Url
from curation.progress import log
from curation.runs import format_1
from curation.runs.mirror import STAGED, created_home, home_of, private_files
from curation.runs.record import RECORD, parse_record
from curation.runs.run import owned


def run_outputs(out: Place) -> list[Output]:
    """What `publishing_run` would write, for the guard. Refuses a place that it may not replace."""
    if isinstance(out, Path):
        return [output_folder(out, owned, "a run")]
    _earlier(out, out.files())
    return [Output("--out", out), Output("XDG_CACHE_HOME", home_of(out), required=False)]


def publishing_run(out: Place) -> AbstractContextManager[Path]:
    """Yield an empty folder whose run is published at `out` if the block succeeds."""
    return publishing(out, owned, "a run") if isinstance(out, Path) else _uploading(out)


def clear_killed_uploads(root: Url) -> None:
    """Remove this machine's unfinished runs under `root`. The caller holds their queue."""
    listed = root.files()
    for name in {file.partition("/")[0] for file in listed if f"/{STAGED}/" in file}:
        if f"{name}/{RECORD}" not in listed and home_of(out := root / name).exists():
            present = out.files()
            out.remove(_earlier(out, present) & set(present))
            out.remove(file for file in present if file.startswith(f"{STAGED}/"))


@contextmanager
def _uploading(out: Url) -> Iterator[Path]:
    folder = created_home(out) / ".partial"
    with locked(folder, out):
        # Before the long work, which a lack of rights would waste.
        (out / STAGED / "trial").write(b"")
        out.remove([f"{STAGED}/trial"])
        shutil.rmtree(folder, ignore_errors=True)
        try:
            yield private_folder(folder)
            _upload(folder, out)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _upload(folder: Path, out: Url) -> None:
    """Writing run.json is the one step that publishes. Until then, an earlier run is untouched."""
    data = (folder / RECORD).read_bytes()
    record, version = parse_record(data, folder), content_hash(data)
    private = private_files(record)
    staged = {name: f"{STAGED}/{version}/{name}" for name in record["files"] if name not in private}
    present = out.files()
    earlier, replaces = _earlier(out, present), RECORD in present
    into_place = [(waiting, name) for name, waiting in staged.items()]
    try:
        (out / STAGED / version).upload(folder, staged)
        out.copy(_spared(set(staged) & set(present) - earlier, present))
        if not replaces:
            out.copy(into_place)
    except BaseException:
        with suppress(CurationError):
            # The staged files go last: while they are there, the rest is known to be ours.
            out.remove(set(staged) & set(out.files()) - set(present))
            out.remove(set(staged.values()) & set(out.files()))
        raise
    kept = private_folder(home_of(out) / version)
    for name in private:
        (folder / name).replace(kept / name)
    (out / RECORD).write(data)
    log.info(f"What names real people is not uploaded: {', '.join(sorted(private))} in {kept}")
    try:
        out.remove(earlier & set(present) - {*staged, RECORD})
        if replaces:
            out.copy(into_place)
        out.remove(name for name in out.files() if name.startswith(f"{STAGED}/"))
    except CurationError as error:
        raise CurationError(
            f"The new run is at {out}, where `curate` reads it whole, but other programs may still "
            f"find tables of the last one. {error}"
        ) from error


def _earlier(out: Url, present: dict[str, str]) -> set[str]:
    """The files that an earlier run wrote there, or that a killed upload left."""
    if "/" not in str(out).partition("://")[2]:
        raise InputError(f"{out} is a whole bucket or host. Name a folder inside it.")
    left = {name.split("/", 2)[-1] for name in present if name.startswith(f"{STAGED}/")}
    if RECORD in present:
        with suppress(InputError):
            record = parse_record((out / RECORD).read(), out)
            return {RECORD, *left, *(record.get("files") or format_1.files(present, record))}
    elif left or not (present or out.read() is not None):
        return left
    raise InputError(
        f"{out} exists and is not a run, so it is left alone. Name a new or empty folder."
    )


def _spared(added: set[str], present: dict[str, str]) -> Iterator[tuple[str, str]]:
    """New names for the user's files that are called like one of the run's."""
    for name in added:
        spare = name
        while spare in present:
            spare += ".kept"
        yield name, spare
