"""A brute-force reading of the promises under decisions, with none of the product's code."""

import csv
from collections import defaultdict
from itertools import combinations

import numpy as np
import polars as pl

from tests.planted import unit


def write_decisions(path, rows):
    """Each row is (identity, action), and then a dict of any other cells."""
    with path.open("w", newline="") as file:
        columns = ["identity", "action", "key", "target", "note", "content_hash", "source"]
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        for identity, action, *more in rows:
            writer.writerow({"identity": identity, "action": action} | (more[0] if more else {}))
    return path


def by_identity(images):
    return {name: set(keys) for name, keys in images.group_by("identity").agg("key").iter_rows()}


def assert_promises_but_for_waivers(run, pool, real, rows):
    settings, rows = run.record["settings"], [(i, a, *more, {})[:3] for i, a, *more in rows]
    manifest, images, waivers = (
        pl.read_parquet(run.path / f"{name}.parquet") for name in ("manifest", "images", "waivers")
    )
    vector = {f"{n}/{i:03}": v.astype(float) for n in pool for i, v in enumerate(pool[n])}

    def subjects(action, noted=False):
        return {m.get("key", i) for i, a, m in rows if a == action and (not noted or "note" in m)}

    target = {more.get("key", name): more["target"] for name, _, more in rows if "target" in more}

    def home(key):
        name = target.get(key, key.partition("/")[0])
        while name in target:
            name = target[name]
        return name

    assert dict(images.select("key", "identity").iter_rows()) == {key: home(key) for key in vector}
    assert not subjects("drop") & {*manifest["key"], *manifest["identity"]}
    assert set(images.filter(status="selected")["key"]) == set(manifest["key"])
    chosen = by_identity(manifest)
    clean = by_identity(images.filter(pl.col("status").is_in(["selected", "over_budget"])))
    assert manifest.height <= settings["budget"]
    assert min(map(len, chosen.values())) >= settings["min_images"]
    assert manifest.height == settings["budget"] or all(clean[n] == chosen[n] for n in chosen)
    assert sorted(set(manifest["label"])) == list(range(len(chosen)))

    def centre(keys):
        return unit(np.sum([vector[key] for key in keys], axis=0))

    def people_near(point, threshold, photos=False):
        limit = settings[threshold] + 1e-6
        each = {n: v if photos else unit(v.sum(axis=0)) for n, v in real.items()}
        return {name for name, vectors in each.items() if np.max(vectors @ point) > limit}

    pairs = {frozenset(pair) for pair in waivers.select("identity", "matched_identity").rows()}
    near = defaultdict(set)
    for view in (clean, chosen):
        centres = {name: centre(view[name]) for name in chosen}
        for pair in combinations(chosen, 2):
            if centres[pair[0]] @ centres[pair[1]] > settings["identity_threshold"] + 1e-6:
                assert frozenset(pair) in pairs and subjects("keep") & set(pair)
        for name in chosen:
            near[name] |= people_near(centres[name], "overlap_threshold")
    for key in manifest["key"]:
        people = people_near(vector[key], "overlap_threshold")
        copied = people_near(vector[key], "copy_threshold", photos=True)
        assert not (people or copied) or key in waivers["key"]
        if key in subjects("keep", noted=True):
            assert len(people | copied) <= 1 + (home(key) in subjects("keep", noted=True))
        else:
            assert not copied
            near[home(key)] |= people
    overlapping = waivers.filter(pl.col("key").is_null(), pl.col("matched_identity").is_null())
    for name, people in near.items():
        assert len(people) <= (name in subjects("keep", noted=True))
        assert not people or name in overlapping["identity"]

    asked = run.decisions.filter(action="keep").collect()
    for name, outcome in asked.select(pl.coalesce("key", "identity"), "outcome").rows():
        assert (outcome == "applied") == (name in {*manifest["key"], *chosen})
    stopped = run.identities.filter(decision="keep").collect()["status"]
    assert set(stopped) <= {"selected", "reference_overlap", "too_few_images"}


def random_decisions(rng, pool, count):
    """Rows that contradict each other nowhere: an identity is only ever merged into a later one."""
    names, rows = list(pool), []
    for at in rng.choice(len(names) - 1, count, replace=False):
        name, later = names[at], names[rng.integers(at + 1, len(names))]
        key = {"key": f"{name}/{rng.integers(len(pool[name])):03}"}
        note = {"note": "checked"} if rng.random() < 0.6 else {}
        choices = [
            ("keep", note),
            ("keep", note),
            ("keep", key | note),
            ("drop", {}),
            ("drop", key),
            ("merge", {"target": later}),
            ("move", key | {"target": later}),
        ]
        rows.append((name, *choices[rng.integers(len(choices))]))
    return rows
