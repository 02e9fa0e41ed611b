"""An export's README.md: a dataset card in the Hugging Face hub's form.

It is made of counts and settings alone, and so holds no path, key, identity or note.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import yaml

from curation.runs.reasons import STATUSES
from curation.runs.record import Json, RunRecord
from curation.runs.run import Run
from curation.runs.summary import funnel
from curation.runs.wording import percent, plural, printable, words

CARD = "README.md"
DATA_FILES = {"folders": "[0-9]*/*", "webdataset": "train-*.tar", "recordio": "export.parquet"}
"""The hub reads no RecordIO, so it is shown that export's table."""
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M")


def card(run: Run, export: Json) -> str:
    """`export` is what export.json says."""
    record, digits = run.record, len(str(export["num_image"]))
    files = [{"split": "train", "path": DATA_FILES[export["format"]]}]
    header = {
        "pretty_name": title(record),
        "task_categories": ["image-classification"],
        "tags": ["face-recognition", "synthetic"],
        "size_categories": [_SIZES[min(max(digits - 3, 0), len(_SIZES) - 1)]],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    parts = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# {_text(title(record))}",
        _text(description(record, export)),
        *(f"## {heading}\n\n{text}" for heading, text in sections(run).items()),
        "## What the checks do not show",
        "\n".join(f"- {each}" for each in limits(record, export)),
    ]
    return "\n\n".join(parts) + "\n"


def sections(run: Run) -> dict[str, str]:
    """How the set was curated, as Markdown under headings."""
    return {
        "Sources": _sources(run.record),
        "Model and thresholds": _model(run),
        "References checked": _references(run.record),
        "Funnel": _funnel(run.record),
        "Groups": _groups(run.record),
        "Decisions": _decisions(run.record),
    }


def title(record: RunRecord) -> str:
    return f"{', '.join(_name(each['name']) for each in record['sources'])}, curated"


def description(record: RunRecord, export: Json) -> str:
    size = export["image_size"]
    text = (
        f"{plural(export['num_image'], 'aligned face')} of "
        f"{plural(export['num_classes'], 'identity')}, {size}x{size} RGB, as {export['format']}, "
        f"for training face recognition. Curated by face-curation {record['version']} on "
        f"{record['created'][:10]}, in run {record['run_id']}."
    )
    if export["real_images"]:
        text += (
            f" It includes REAL people: {plural(export['real_images'], 'image')} of "
            f"{_name(export['options']['real'])}, with the labels "
            f"from {export['num_classes'] - export['real_classes']} on."
        )
    if extended := record.get("extends"):
        text += (
            f" It extends run {extended['run_id']}, and keeps {extended['identities_kept']:,} of "
            f"its {plural(extended['identities'], 'identity')}."
        )
    if repeats := record["settings"]["repeat_central"]:
        text += f" Each synthetic identity has {repeats:,} more of its most central image."
    if occluded := export["occluded_images"]:
        text += f" Occlusions were drawn on {plural(occluded, 'image')}, after the checks."
    return text


def limits(record: RunRecord, export: Json) -> list[str]:
    found = [
        "That the set holds no real person. It was compared only with the references named here, "
        "by one model at these thresholds."
        if record["references"]
        else "Anything about real people: no reference was given, so overlap was not checked.",
        "That another model would find the identities distinct, or that they train a good one.",
        "Anyone's ethnicity. Groups are rough estimates of appearance, for balancing only.",
        "That the set may be used or shared. The terms of its sources and of the model apply.",
    ]
    if export["real_images"]:
        found.append("Anything about the real people's images, which were not cleaned.")
    if record["drawn"]:
        found.append("Anything about photos. These faces are drawn, for demonstration only.")
    return found


def _sources(record: RunRecord) -> str:
    columns = ("images", "identities", "selected_images", "selected_identities")
    rows = [
        (_name(each["name"]), *(dict(each)[name] for name in columns), each["fingerprint"])
        for each in record["sources"]
    ]
    return _table(("source", *map(words, columns), "fingerprint"), rows)


def _model(run: Run) -> str:
    model, settings, margin = run.record["model"] or {}, run.settings, run.record["margin"]
    rows: list[tuple[str, object]] = [
        ("Embedder", _name(model.get("name", "unknown"))),
        ("Its licence", model.get("licence") or "unknown"),
        ("Its SHA-256", model.get("sha256", "unknown")),
        *(
            (f"Neighbours within an identity of {_name(source)}, over", f"{threshold:.3g}")
            for source, threshold in run.neighbour_thresholds.items()
        ),
        ("Two identities' centres, at most", settings.identity_threshold),
    ]
    if run.references:
        rows.append(("Against a reference's centre, at most", settings.overlap_threshold))
        rows.append(("Against a reference's image, at most", settings.copy_threshold))
    rows += [("Margin for reduced precision", f"{margin:.3f}")] if margin else []
    rows += [("Quality gate", settings.quality), ("Budget of images", settings.budget)]
    return f"Thresholds are cosine similarities.\n\n{_table(('', 'value'), rows)}"


def _references(record: RunRecord) -> str:
    rows = [
        (_name(e["name"]), e["images"], e["identities"], e["failed"], e["fingerprint"])
        for e in record["references"]
    ]
    header = ("reference", "images", "people", "unusable images", "fingerprint")
    return _table(header, rows) if rows else "None. Overlap with real people was not checked."


def _funnel(record: RunRecord) -> str:
    rows = [
        (STATUSES[what].text if what in STATUSES else "Input", images, identities)
        for what, images, identities in funnel(record)
    ]
    return _table(("", "images", "identities"), rows)


def _groups(record: RunRecord) -> str:
    groups, labeller = record["counts"]["groups"], record["labeller"]
    total = sum(each["images"] for each in groups.values())
    rows = [
        (name, each["identities"], each["images"], percent(each["images"], total))
        for name, each in groups.items()
    ]
    origin = "No model labelled an identity."
    if labeller:
        origin = f"Identities without a label were model-labelled, by {_name(labeller['name'])}."
    table = _table(("group", "identities", "images", "share of images"), rows)
    return f"{_text(origin)} Balanced: {record['settings']['balance']}.\n\n{table}"


def _decisions(record: RunRecord) -> str:
    decided: Json = {**(record.get("decisions") or {})}
    rows = [
        (f"{words(kind).capitalize()}: {words(name)}", count)
        for kind, counts in decided.items()
        for name, count in counts.items()
        if count
    ]
    if not rows:
        return "None. Every verdict is the pipeline's."
    text = "A person overruled the pipeline. The thresholds do not hold for what was waived."
    return f"{text}\n\n{_table(('', 'count'), rows)}"


def _name(name: str) -> str:
    """A name may have folders in it, to tell two apart."""
    return PurePosixPath(name).name


def _text(text: str) -> str:
    """Never a link, a tag or a new cell."""
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return f"{value:,}" if isinstance(value, int) else _text(str(value))

    lines = [header, ["---"] * len(header), *([*map(cell, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
