"""What came and went between two runs, and which settings or inputs differ."""

from typing import Any

import polars as pl

from curation.decisions.decision import Decision
from curation.runs.privacy import IDENTITY, suspect_folders
from curation.runs.record import Json, Role
from curation.runs.run import Run
from curation.runs.wording import printable
from curation.tools.generators import generators, side_by_side

EXAMPLES = 10
ABSENT = "not_in_input"
"""Stands for the status of something that one of the runs never saw."""
_DATASET = ("fingerprint", "images", "identities", "path")


def diff(old: Run, new: Run) -> Json:
    """Compare two runs. The result is JSON, and names no real person.

    `came` and `went` are about the manifest. Their `by_status` is the status in the other run.
    """
    renamed = _renamed(old, new)
    source = pl.col("source").replace(renamed)
    # A leaked identity may be named after the real person.
    suspects = pl.concat(map(suspect_folders, (old, new))).collect()
    suspects = pl.concat([suspects, suspects.with_columns(source)])
    identities, images = (
        _movement(old.table(name).with_columns(source), new, name, suspects)
        for name in ("identities", "images")
    )
    return {
        "old": _heading(old),
        "new": _heading(new),
        "same": old.record["run_id"] == new.record["run_id"],
        "settings": _changes(old.record["settings"], new.record["settings"]),
        "models": _changes(_models(old), _models(new)),
        "sources": _datasets(old, new, "sources"),
        "references": _datasets(old, new, "references"),
        "renamed": renamed,
        "preparation": _preparations(old, new),
        "decisions": _decisions(old, new, suspects.lazy()),
        "generators": {"old": generators(old), "new": generators(new)},
        "identities": identities,
        "images": images,
        "statuses": _changes(old.record["counts"]["images"], new.record["counts"]["images"], 0),
        "groups": _changes(_groups(old), _groups(new), missing=0),
    }


def lines(result: Json) -> list[str]:
    out = [f"{side.title()}: {_title(result[side])}" for side in ("old", "new")] + [""]
    if result["same"]:
        out.append("Both runs have the same content and settings.")
    for kind in ("settings", "models"):
        out += [
            f"{kind[:-1].title()} {name}: {change['old']} -> {change['new']}"
            for name, change in result[kind].items()
        ]
    for role in ("sources", "references"):
        out += [_dataset_line(role, name, change) for name, change in result[role].items()]
    out += [f"Source {old} is now called {new}." for old, new in result["renamed"].items()]
    out += [_preparation_line(name, change) for name, change in result["preparation"].items()]
    for way, rows in result["decisions"].items():
        out += [f"Decisions {way}: {rows['count']:,}"] if rows["count"] else []
        out += [f"  {Decision(**row)}" for row in rows["examples"]]
    out += ["", *side_by_side(result)]
    # Between two generators everything comes and goes, which says nothing.
    before, after = result["generators"].values()
    related = result["renamed"] or before.keys() & after.keys()
    for kind in ("identities", "images"):
        out += ["", *_movement_lines(kind, result[kind])[: None if related else 1]]
    for kind, title in (("statuses", "Images by status"), ("groups", "Identities by group")):
        out += ["", f"{title}, where they differ:"] if result[kind] else []
        out += [
            f"  {name:<19} {_step(each['old'], each['new'])}" for name, each in result[kind].items()
        ]
    for side in ("old", "new"):
        if not result[side]["overlap_checked"]:
            out.append(f"Note: the {side} run has no reference, so overlap was not checked.")
    return [printable(line) for line in out]


def _heading(run: Run) -> Json:
    facts = {name: run.record[name] for name in ("run_id", "recipe", "created", "overlap_checked")}
    return facts | {"path": str(run.location)}


def _changes(old: Json, new: Json, missing: Any = None) -> Json:
    pairs = {name: (old.get(name, missing), new.get(name, missing)) for name in old | new}
    return {name: {"old": was, "new": now} for name, (was, now) in pairs.items() if was != now}


def _models(run: Run) -> Json:
    def named(model: Json | None) -> str | None:
        return f"{model['name']} ({model['fingerprint']})" if model else None

    entries = run.record["sources"] + run.record["references"]
    precisions = {runtime["precision"] for entry in entries for runtime in entry["runtimes"]}
    return {
        "embedder": named(run.record["model"]),
        "precision": ", ".join(sorted(precisions)) or None,
        "labeller": named(run.record["labeller"]),
        "version": run.record["version"],
    }


def _groups(run: Run) -> Json:
    return {name: group["identities"] for name, group in run.record["counts"]["groups"].items()}


def _decisions(old: Run, new: Run, suspects: pl.LazyFrame) -> Json:
    """The applied decisions that only one of the runs has."""
    columns = ["source", "identity", "key", "action", "target"]
    was, now = (
        run.decisions.filter(outcome="applied").select(columns).unique() for run in (old, new)
    )

    def only(ours: pl.LazyFrame, theirs: pl.LazyFrame) -> Json:
        rows = ours.join(theirs, on=columns, how="anti", nulls_equal=True)
        named = rows.join(suspects, on=IDENTITY, how="anti")
        named = named.join(suspects, left_on=["source", "target"], right_on=IDENTITY, how="anti")
        named = named.sort(columns).head(EXAMPLES)
        return {"count": rows.collect().height, "examples": named.collect().to_dicts()}

    return {"added": only(now, was), "removed": only(was, now)}


def _datasets(old: Run, new: Run, role: Role) -> Json:
    def by_name(run: Run) -> Json:
        return {
            each["name"]: {key: value for key, value in each.items() if key in _DATASET}
            for each in run.record[role]
        }

    return _changes(by_name(old), by_name(new))


def _preparations(old: Run, new: Run) -> Json:
    """The datasets whose images are cropped in another way, which no stored embedding survives."""

    def plans(run: Run) -> Json:
        entries = run.record["sources"] + run.record["references"]
        return {
            each["name"]: {key: plan[key] for key in ("align", "swap_colours")}
            for each in entries
            if (plan := each["preparation"])
        }

    return {
        name: change | {"newly_embedded": new.entry(name)["newly_embedded"]}
        for name, change in _changes(plans(old), plans(new)).items()
        if change["old"] and change["new"]
    }


def _preparation_line(name: str, change: Json) -> str:
    words = {"align": "alignment", "swap_colours": "colour swap"}
    switched = " and its ".join(
        f"{words[key]} from {each['old']} to {each['new']}"
        for key, each in _changes(change["old"], change["new"]).items()
    )
    return (
        f"{name} switched its {switched}, so all its images need other embeddings: "
        f"{change['newly_embedded']:,} were newly embedded. `align` and `colours` pin the choice."
    )


def _renamed(old: Run, new: Run) -> dict[str, str]:
    """Sources whose content is the same under another name, as after moving a folder."""
    was, now = (
        {each["name"]: each["fingerprint"] for each in run.record["sources"]} for run in (old, new)
    )
    arrived = {content: name for name, content in now.items() if name not in was}
    return {
        name: arrived.pop(content)
        for name, content in was.items()
        if name not in now and content in arrived
    }


def _movement(before: pl.LazyFrame, new: Run, table: str, suspects: pl.DataFrame) -> Json:
    names = ["source", "key" if table == "images" else "identity"]
    content = pl.col("content_hash") if table == "images" else pl.lit(0)
    was, now = (
        rows.select(*names, "status", "decision", content=content, folder="identity").collect()
        for rows in (before, new.table(table))
    )

    def left(ours: pl.DataFrame, theirs: pl.DataFrame) -> tuple[int, Json]:
        selected = ours.filter(status="selected")
        selected = selected.select(*names, "folder", own="decision", was="content")
        # A file that changed under its old name is another image, but what spoiled it is shown.
        replaced = (pl.col("status") == "selected") & (pl.col("content") != pl.col("was"))
        fates = selected.join(theirs, on=names, how="left").with_columns(
            pl.when(~replaced).then("status").fill_null(ABSENT)
        )
        fates = fates.filter(pl.col("status") != "selected")
        gone = fates.select(*names, "status")
        named = fates.join(suspects, left_on=["source", "folder"], right_on=IDENTITY, how="anti")
        counts = gone.group_by("status").len().sort("len", "status", descending=[True, False])
        return selected.height, {
            "count": gone.height,
            "decided": fates.filter(pl.col("own").ne_missing(pl.col("decision"))).height,
            "by_status": dict(counts.iter_rows()),
            "examples": named.filter(pl.col("status") != "reference_overlap")
            .select(gone.columns)
            .bottom_k(EXAMPLES, by=names)
            .sort(names)
            .to_dicts(),
        }

    (old_count, went), (new_count, came) = left(was, now), left(now, was)
    stayed = old_count - went["count"]
    return {"old": old_count, "new": new_count, "stayed": stayed, "came": came, "went": went}


def _title(heading: Json) -> str:
    return f"{heading['path']} ({heading['created']}, run {heading['run_id']})"


def _step(old: int, new: int) -> str:
    return f"{old:,} -> {new:,} ({new - old:+,})"


def _dataset_line(role: str, name: str, change: Json) -> str:
    old, new, what = change["old"], change["new"], f"{role[:-1].title()} {name}"
    if not (old and new):
        return f"{what} was {'added' if new else 'removed'}: {(new or old)['images']:,} images."
    if old["fingerprint"] == new["fingerprint"]:
        return f"{what} moved to {new['path']}, with the same content."
    sizes = (f"{kind} {_step(old[kind], new[kind])}" for kind in ("images", "identities"))
    return f"{what} changed: {', '.join(sizes)}."


def _movement_lines(kind: str, moved: Json) -> list[str]:
    out = [f"Selected {kind}: {_step(moved['old'], moved['new'])}; {moved['stayed']:,} stayed"]
    for way, tense in (("came", "before"), ("went", "now")):
        if not (count := moved[way]["count"]):
            continue
        statuses = ", ".join(f"{n:,} {status}" for status, n in moved[way]["by_status"].items())
        decided = (
            f", {moved[way]['decided']:,} with a changed decision" if moved[way]["decided"] else ""
        )
        out.append(f"  {count:,} {way} ({tense}: {statuses}){decided}")
        shown = moved[way]["examples"][:5]
        out += ["    {}/{} ({})".format(*example.values()) for example in shown]
        out += [f"    and {count - len(shown):,} more"] if count > len(shown) else []
    return out
