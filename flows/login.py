"""The password of our own server. Without one, any user of the machine could run code as us."""

import os
import secrets
import sys
from pathlib import Path

from filelock import FileLock

from curation.errors import InputError
from curation.files.atomic import replacing

VARIABLES = ("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING")


def require(home: Path) -> str:
    """Give the password to the server and to its clients. Returns what to tell the user.

    It travels in the environment, which other users cannot read, unlike a command line.
    """
    given = next((name for name in VARIABLES if os.environ.get(name)), None)
    file = home / "password"
    password = os.environ[given] if given else _stored(file)
    if not (password.isascii() and password.isprintable()):
        raise InputError(
            f"The password in {given or file} has a character that Prefect cannot check. Use "
            "printable ASCII only, or remove it to get a generated one."
        )
    os.environ.update(dict.fromkeys(VARIABLES, password))
    if given:
        return f"The password is the value of {given}."
    # A log is often readable by others.
    shown = f"{password} and is " if sys.stderr.isatty() else ""
    return f"The password is {shown}kept in {file}"


def _stored(file: Path) -> str:
    with FileLock(file.with_suffix(".lock")):
        if not (file.exists() and file.read_bytes().strip()):
            with replacing(file) as scratch:
                scratch.write_text(f"curate:{secrets.token_hex(16)}\n")
        return file.read_text(errors="replace").strip()
