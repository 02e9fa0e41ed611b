"""report.html: one page, offline, that shows what is wrong with a generator."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from curation.config.named_models import NAMED
from curation.config.settings import Settings
from curation.report import charts
from curation.report.cards import galleries
from curation.report.evidence import Evidence
from curation.report.exhibits import exhibits
from curation.report.tallies import tallies
from curation.runs import wording
from curation.runs.faces import Faces
from curation.runs.privacy import limits
from curation.runs.reasons import CLEAN, DROPPED, STATUSES
from curation.runs.run import Run
from curation.runs.schema import REPORT
from curation.runs.summary import funnel


def write_report(run: Run, faces: Faces, evidence: Evidence) -> None:
    templates = Environment(
        loader=PackageLoader("curation.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "count": "{:,}".format,
        "words": wording.words,
        "plural": wording.plural,
        "percent": wording.percent,
    }
    sources, groups = tallies(run)
    page = templates.get_template("page.html").render(
        run=run.record,
        findings=run.record["findings"],
        funnel=funnel(run.record),
        meanings={name: status.text for name, status in STATUSES.items()},
        statuses=[*DROPPED, *reversed(CLEAN)],
        dropped=DROPPED,
        sources=sources,
        groups=groups,
        shortfall=run.table("shortfall").collect().to_dicts() if run.settings.group_shares else [],
        charts=charts.histograms(run, evidence),
        frame=charts,
        galleries=galleries(exhibits(run, evidence), faces, evidence),
        limits=limits(run),
        detectors=_detectors(run),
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
