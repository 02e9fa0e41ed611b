"""`curate verify`."""

from curation.cli.console import show
from curation.cli.options import EmbedFlags, Json, LocateFlags, given


def verify(
    run: str, /, *, locate: LocateFlags = (), json: Json = False, settings: EmbedFlags = None
) -> int:
    """Check a run's budget, separation, overlap and rows again. Exits 1 if a check fails.

    Args:
        run: The run folder.
    """
    from curation import api
    from curation.runs.wording import printable

    result = api.verify(run, locate, **given(settings))
    lines = []
    for promise, problems in result.broken.items():
        verdict = "BROKEN" if problems else "holds"
        if waived := [f"Waived: {printable(each)}" for each in result.waived.get(promise, [])]:
            verdict += f", with {len(waived):,} waived by decisions"
        if promise == "no_overlap" and not result.overlap_checked:
            verdict = "not checked: the run has no reference"
        lines += [
            f"{promise.replace('_', ' '):<15}{verdict}",
            *(f"  {each}" for each in problems + waived),
        ]
    show("\n".join(lines), {"ok": result.ok, **vars(result)}, json)
    return 0 if result.ok else 1
