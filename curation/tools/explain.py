"""Why an image or an identity was kept or dropped, from the run's files alone."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import polars as pl

from curation.decisions.decision import COLUMNS, NOT_APPLIED, Decision
from curation.errors import InputError, suggest
from curation.runs.attributes import with_nested_attributes
from curation.runs.reasons import Reason
from curation.runs.run import Run
from curation.runs.wording import plural, printable
from curation.tools.waived import describe

LISTED = 20
_INTERNAL = ("run_id", "format_version")

Json = dict[str, Any]


def explain(
    run: Run, name: str, *, source: str | None = None, show_reference: bool = False
) -> list[Json]:
    """One answer for each image or identity of that name. Several sources may have one.

    Args:
        name: An image's key or an identity, alone, as SOURCE/NAME, or as a path on disk.
        show_reference: Name the real person that was matched.
    """
    sources = [each.name for each in run.sources]
    if source is not None and source not in sources:
        raise InputError(f"The run has no source '{source}'. {suggest(source, sources)}")
    readings = [pair for pair in _readings(run, name) if source in (None, pair[0])]

    def named(table: pl.LazyFrame, column: str) -> list[Json]:
        texts = pl.col(column).is_in([text for _, text in readings])
        return [
            row for row in _rows(table.filter(texts)) if (row["source"], row[column]) in readings
        ]

    every_image, identities = map(
        run.named if show_reference else run.table, ("images", "identities")
    )
    identities, answers = with_nested_attributes(identities, run.settings), []
    for row in named(every_image, "key"):
        [identity] = _rows(identities.filter(source=row["source"], identity=row["identity"]))
        its = _verdict(identity, show_reference)
        answers.append({"kind": "image", **_verdict(row, show_reference), "its_identity": its})
    for row in named(identities, "identity"):
        images = _rows(every_image.filter(source=row["source"], identity=row["identity"]))
        rivals = run.identities.filter(
            status="duplicate_identity",
            matched_source=row["source"],
            matched_identity=row["identity"],
        )
        answers.append(
            {
                "kind": "identity",
                **_verdict(row, show_reference),
                "its_images": [_verdict(image, show_reference) for image in images],
                "duplicates": _rows(rivals.select("source", "identity", "score")),
            }
        )
    if not answers:
        raise InputError(_not_found(run, name, source))
    context = {"overlap_checked": bool(run.references), "min_images": run.settings.min_images}
    return [answer | context | _decided(run, answer) for answer in answers]


def lines(answers: list[Json]) -> list[str]:
    out = []
    for answer in answers:
        name = answer.get("key") or answer["identity"]
        out += ["", f"{answer['kind'].title()} {name} of {answer['source']}: {answer['status']}"]
        details = _image_facts(answer) if answer["kind"] == "image" else _identity_facts(answer)
        out += [
            f"  {label:<12}{text}"
            for label, text in _facts(answer) + _decision_facts(answer) + details
        ]
    if not answers[0]["overlap_checked"]:
        out += ["", "Note: the run has no reference, so overlap with real people was not checked."]
    return [printable(line) for line in out[1:]]


def _readings(run: Run, name: str) -> list[tuple[str, str]]:
    """Each (source, name within it) that the text could mean."""
    readings = []
    for source in run.sources:
        texts = {name, name.rstrip("/"), name.rstrip("/").removeprefix(f"{source.name}/")}
        # The folder is resolved and the last part is not, since an image may be a link.
        path, root = Path(name).parent.resolve() / Path(name).name, Path(source.path).resolve()
        if path.is_relative_to(root):
            texts.add(path.relative_to(root).as_posix())
        readings += [(source.name, text) for text in texts]
    return readings


def _rows(table: pl.LazyFrame) -> list[Json]:
    rows = table.drop(_INTERNAL, strict=False)
    return rows.with_columns(pl.col(pl.Float32).cast(pl.Float64).round(6)).collect().to_dicts()


def _verdict(row: Json, show_reference: bool) -> Json:
    reason = Reason.named(row["reason"])
    if row["status"] == "reference_overlap" and not show_reference:
        row = row | {
            column: None for column in ("matched_identity", "matched_key") if column in row
        }
    excepted = reason == Reason.SELECTED and row["overruled"]
    why = "It is in the manifest, though it failed a check." if excepted else reason.text
    return row | {"step": reason.step, "why": why}


def _decided(run: Run, answer: Json) -> Json:
    """The decisions and waivers that bear on an image, or on an identity and its images."""
    identity, key = pl.col("identity") == answer["identity"], answer.get("key")
    if key:
        whole = pl.col("identity").is_in([answer["identity"], answer["moved_from"]])
        decided = waived = (pl.col("key") == key) | (whole & pl.col("key").is_null())
    else:
        decided, waived = identity | (pl.col("target") == answer["identity"]), identity
    here = pl.col("source") == answer["source"]
    other = (pl.col("matched_source") == answer["source"]) & (
        pl.col("matched_identity") == answer["identity"]
    )
    return {
        "decisions": _rows(run.decisions.filter(here, decided)),
        "waivers": _rows(run.waivers.filter((here & waived) | other)),
    }


def _not_found(run: Run, name: str, source: str | None) -> str:
    identities, images = (
        table.filter(source=source) if source else table for table in (run.identities, run.images)
    )
    text = name.strip().lower()
    folder = pl.col("identity").str.to_lowercase() == text.rpartition("/")[0]
    # difflib is slow, so it ranks only the likeliest of a million names.
    likely = pl.collect_all(
        [
            images.filter(pl.col("key").str.contains(name.strip(), literal=True))
            .select("key")
            .head(50),
            images.filter(folder).select("key").head(1000),
            identities.filter(
                pl.col("identity").str.to_lowercase().str.contains(text, literal=True)
            )
            .select(key="identity")
            .head(1000),
            identities.filter(pl.col("identity") < name)
            .select(key="identity")
            .top_k(500, by="key"),
            identities.filter(pl.col("identity") > name)
            .select(key="identity")
            .bottom_k(500, by="key"),
        ]
    )
    names = {each.lower(): each for each in pl.concat(likely)["key"]}
    holding = sorted((each for each in names if text in each), key=lambda each: (len(each), each))
    nearest = [names[each] for each in holding[:3] or get_close_matches(text, names)]
    advice = "Give a key from images.parquet or an identity from identities.parquet."
    if nearest:
        advice = f"Did you mean {' or '.join(map(repr, nearest))}?"
    return f"{source or 'The run'} has no image or identity {name!r}. {advice}"


def _facts(verdict: Json) -> list[tuple[str, str]]:
    facts = [("Step", verdict["step"]), ("Why", f"{verdict['why']} ({verdict['reason']})")]
    if verdict["score"] is not None:
        facts.append(("Score", f"{verdict['score']:.4f}"))
    if verdict["threshold"] is not None:
        between = " between neighbours" if verdict["reason"] == "outside_cluster" else ""
        facts.append(("Threshold", f"{verdict['threshold']:.4g}{between}"))
    if verdict["reason"] == "too_few_images":
        facts.append(("Threshold", f"at least {plural(verdict['min_images'], 'clean image')}"))
    if source := verdict["matched_source"]:
        match = verdict.get("matched_key") or verdict["matched_identity"]
        hidden = f"a real person of {source} (--show-reference gives the name)"
        facts.append(("Match", f"{match} of {source}" if match else hidden))
    if (likeness := verdict["reference_similarity"]) is not None:
        facts.append(("Reference", f"{likeness:.4f} against the nearest real person's centre"))
    return facts


def _decision_facts(answer: Json) -> list[tuple[str, str]]:
    decisions = []
    for row in answer["decisions"]:
        text = str(Decision(**{name: row[name] for name in COLUMNS}))
        text += f", noted: {row['note']}" if row["note"] else ""
        why = NOT_APPLIED.get(row["outcome"])
        decisions.append(f"{text} (not applied: {why})" if why else text)
    facts = _listed("Decision", decisions)
    if reason := answer["overruled"]:
        facts.append(("Overruled", f"{Reason.named(reason).text} ({reason})"))
    return facts + _listed("Waived", list(map(describe, answer["waivers"])))


def _listed(label: str, texts: list[str]) -> list[tuple[str, str]]:
    more = [f"and {len(texts) - LISTED:,} more: see --json"] if len(texts) > LISTED else []
    return [("" if n else label, text) for n, text in enumerate(texts[:LISTED] + more)]


def _image_facts(image: Json) -> list[tuple[str, str]]:
    identity = image["its_identity"]
    text = f"{identity['identity']}: {identity['status']}"
    if image["identity_similarity"] is not None:
        text += f"; the image is {image['identity_similarity']:.4f} against the rest of it"
    return [("Identity", text)]


def _identity_facts(identity: Json) -> list[tuple[str, str]]:
    counts = f"{identity['clean_images']:,} clean, {identity['selected_images']:,} selected"
    facts = [("Images", f"{plural(identity['images'], 'image')}, {counts}")]
    if identity["label"] is not None:
        facts.append(("Label", str(identity["label"])))
    if known := [each for each in identity["attributes"].values() if each["value"]]:
        values = (each["value"] + f" ({each['origin']})" * bool(each["origin"]) for each in known)
        facts.append(("Group", ", ".join(values)))
    duplicates = [
        f"{each['identity']} of {each['source']}, at {each['score']:.4f}"
        for each in identity["duplicates"]
    ]
    exceptions = [
        f"{each['key']}: {each['reason']}" + (f", at {each['score']:.4f}" if each["score"] else "")
        for each in identity["its_images"]
        if each["reason"] != identity["reason"] and each["status"] != "over_budget"
    ]
    return facts + _listed("Displaced", duplicates) + _listed("Dropped", exceptions)
