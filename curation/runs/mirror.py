"""A run at a URL is read from a copy on this machine, so that no reader knows of URLs."""

import json
from contextlib import suppress
from pathlib import Path

from curation.config.settings import MIRRORS, EmbedSettings
from curation.errors import CurationError
from curation.files.atomic import private_folder, replacing
from curation.files.checksummed import read_checksummed, write_checksummed
from curation.files.hashing import content_hash, file_hash, fingerprint
from curation.files.urls import Url
from curation.runs import format_1
from curation.runs.record import RECORD, RunRecord, parse_record
from curation.runs.schema import PRIVATE, REPORT

STAGED = ".staged"
"""Where a run's files wait at its URL, under the hash of its record, until they are in place."""
LATEST = "latest"
FETCHED = ".fetched"
ATTEMPTS = 3


def home_of(url: Url) -> Path:
    """This machine's folder for a URL. It is not under `--cache`, which few readers are given."""
    return EmbedSettings().cache_folder / MIRRORS / fingerprint(str(url))


def created_home(url: Url) -> Path:
    private_folder(home_of(url).parent)
    return private_folder(home_of(url))


def private_files(record: RunRecord) -> set[str]:
    """These name or show real people. A bucket has no owner-only files, so they never go there."""
    tables = {f"{name}.parquet" for name in PRIVATE} & set(record.get("files", ()))
    return tables | ({REPORT} if record["settings"]["show_reference"] else set())


def followed(url: Url) -> Url:
    """A small file that holds the name of a run beside it stands in for a link."""
    if url.name != LATEST or (name := url.read()) is None:
        return url
    return url.with_name(name.decode(errors="replace").strip())


def mirrored(url: Url) -> Path:
    """The folder with what is at the URL now. Each run that has been there has its own."""
    for _ in range(ATTEMPTS):
        data = (url / RECORD).read()
        record, present = parse_record(data, url), url.files()
        assert data
        version = content_hash(data)
        folder = private_folder(created_home(url) / version)
        names = set(record.get("files") or format_1.files(present, record))
        waiting = {name: f"{STAGED}/{version}/{name}" for name in names}
        origins = {name: at if at in present else name for name, at in waiting.items()}
        origins = {name: at for name, at in origins.items() if at in present}
        # Files are overwritten only once the record has been, so an unchanged one vouches for all.
        if _fetch(url, folder, origins, present) and (url / RECORD).read() == data:
            _drop_others(folder, {*origins, *private_files(record), RECORD})
            with replacing(folder / RECORD) as scratch:
                scratch.write_bytes(data)
            return folder
    raise CurationError(f"{url} keeps changing while it is read. Run the command again.")


def forget_copies(cache: Path) -> None:
    """Remove all that can be fetched again. What was never uploaded exists only here, and stays."""
    for listed in cache.glob(f"{MIRRORS}/*/*/{FETCHED}"):
        for name in (*json.loads(read_checksummed(listed) or "{}"), RECORD, FETCHED):
            (listed.parent / name).unlink(missing_ok=True)


def _fetch(url: Url, folder: Path, origins: dict[str, str], stamps: dict[str, str]) -> bool:
    """Download what has changed on either side since it was last fetched."""
    fetched = json.loads(read_checksummed(folder / FETCHED) or "{}")
    for name, origin in origins.items():
        file = folder / name
        if file.is_file() and fetched.get(name) == [stamps[origin], file_hash(file)]:
            continue
        try:
            with replacing(private_folder(file.parent) / file.name) as scratch:
                if not url.download(origin, scratch):
                    raise FileNotFoundError
        except FileNotFoundError:
            return False
        fetched[name] = [stamps[origin], file_hash(file)]
    write_checksummed(folder / FETCHED, json.dumps(fetched).encode())
    return True


def _drop_others(folder: Path, names: set[str]) -> None:
    """What the URL has lost must be missed here too."""
    for file in folder.rglob("[!.]*"):
        if file.is_file() and file.relative_to(folder).as_posix() not in names:
            with suppress(FileNotFoundError):
                file.unlink()
