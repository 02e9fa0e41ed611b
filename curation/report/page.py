"""report.html: one page, offline, that shows what is wrong with a generator."""

from curation.config.named_models import NAMED
from curation.config.settings import Settings
from curation.report import charts
from curation.report.cards import Album
from curation.report.evidence import Evidence
from curation.report.exhibits import exhibits, galleries
from curation.report.library import Library
from curation.report.real_people import RealPeople
from curation.report.tallies import tallies
from curation.report.templates import environment
from curation.runs.privacy import limits, with_withheld
from curation.runs.reasons import CLEAN, DROPPED, STATUSES
from curation.runs.run import Run
from curation.runs.schema import REPORT
from curation.runs.summary import funnel

_FOR_IMAGES = ("model", "channel_order", "scaling", "detector", "align", "colours", "precision")
"""Settings that a run on embedding tables has no use for."""


def write_report(library: Library, evidence: Evidence) -> None:
    run, people = library.run, RealPeople(library)
    shown = exhibits(run, evidence, people)
    sources, groups = tallies(run)
    template = environment("curation.report").get_template("page.html")
    page = template.render(
        run=run.record,
        findings=run.record["findings"],
        funnel=funnel(run.record),
        meanings={name: status.text for name, status in STATUSES.items()},
        statuses=[*DROPPED, *reversed(CLEAN)],
        dropped=DROPPED,
        sources=sources,
        groups=groups,
        shortfall=run.table("shortfall").collect().to_dicts()
        if run.settings.balance != "none"
        else [],
        charts=charts.histograms(run, evidence),
        frame=charts,
        galleries=galleries(shown, Album(library, people, with_withheld(run, run.images))),
        limits=limits(run),
        detectors=_detectors(run),
        unused=_unused(run),
        defaults=Settings().model_dump(mode="json"),
    )
    (run.path / REPORT).write_text(page, encoding="utf-8")


def _detectors(run: Run) -> list[dict[str, str | None]]:
    plans = [each["preparation"] for each in run.record["sources"] + run.record["references"]]
    used = {
        plan["detector_sha256"]: plan["detector"] for plan in plans if plan and plan["detector"]
    }
    return [
        {"name": name, "sha256": sha256, "licence": NAMED[name].licence if name in NAMED else None}
        for sha256, name in used.items()
    ]


def _unused(run: Run) -> list[str]:
    """So that the page names no model that took no part."""
    unused = [] if run.record["model"] else list(_FOR_IMAGES)
    unused += [] if _detectors(run) else ["detector"]
    return unused + ([] if run.record["labeller"] else ["labeller"])
