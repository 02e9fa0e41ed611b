"""report.html: one page, offline, that shows what is wrong with a generator."""

import html

from curation.outputs.faces import Faces
from curation.outputs.run import REPORT, Run
from curation.outputs.summary import summarise


def write_report(run: Run, faces: Faces) -> None:
    page = f"<!doctype html><meta charset=utf-8><pre>{html.escape(summarise(run))}</pre>"
    (run.path / REPORT).write_text(page, encoding="utf-8")
