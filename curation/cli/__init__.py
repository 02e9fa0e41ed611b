"""The `curate` command."""

import errno
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Group, Parameter
from pydantic import ValidationError

from curation.cli.console import show_progress
from curation.config.messages import explain as explain_invalid  # `explain` is a module here
from curation.config.settings import Settings
from curation.errors import CurationError, InputError

COMMANDS = {
    "demo": "clean:demo",
    "clean": "clean:clean",
    "run": "clean:run",
    "embed": "embed:embed",
    "probe": "probe:probe",
    "verify": "verify:verify",
    "review": "review:review",
    "explain": "explain:explain",
    "diff": "diff:diff",
    "history": "history:history",
    "sweep": "sweep:sweep",
    "evaluate": "evaluate:evaluate",
    "train": "train:train",
    "validation": "validation:validation",
    "export": "export:export",
    "serve": "serve:serve",
    "cache": "cache:app",
    "doctor": "machine:doctor",
    "fetch": "machine:fetch",
}
"""Each command's module in this package, and its function."""


def make_app() -> App:
    app = App(
        name="curate",
        help="Curate synthetic face-recognition training sets.",
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        group_parameters=Group("Options", sort_key=-1),
        group_arguments=Group("Arguments", sort_key=-2),
        help_format="plaintext",
        result_action="return_value",
    )
    for place, (name, target) in enumerate(COMMANDS.items()):
        module, function = target.split(":")
        app.command(getattr(import_module(f"curation.cli.{module}"), function), name=name)
        app[name].sort_key = place
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and turn each failure into a message and an exit status."""
    if arguments is None:
        # So that a scheduler's stop saves and cleans up as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name that the terminal cannot show must not cost the result.
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with show_progress():
            return make_app()(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        return _fail(_usage_problem(error), InputError.exit_status)
    except CurationError as error:
        return _fail(str(error), error.exit_status)
    except BrokenPipeError:
        sys.stdout = None  # Or Python complains again as it exits.
        return 1
    except OSError as error:
        return _fail(*_system_problem(error))
    except KeyboardInterrupt:
        return _fail("Interrupted. Finished work is kept, and the same command resumes.", 130)


def _usage_problem(error: CycloptsError) -> str:
    if isinstance(cause := error.__cause__, ValidationError):
        return explain_invalid(
            cause, Settings, lambda at: f"--{at[0]}".replace("_", "-") if at else ""
        )
    return f"{error} See --help."


def _system_problem(error: OSError) -> tuple[str, int]:
    where = f": {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full{where}. Free some space; the same command then resumes.", 1
    if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
        return f"{error.strerror}{where}. Choose a folder that you can write to.", 2
    return f"{error.strerror or error}{where}", 1


def _fail(message: str, status: int) -> int:
    print(f"curate: {message}", file=sys.stderr)
    return status
