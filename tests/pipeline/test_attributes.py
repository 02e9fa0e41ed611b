"""Balancing by any attribute, through the whole pipeline."""

import json

import numpy as np
import polars as pl
import pytest

import curation
from curation import InputError
from curation.cli import main
from curation.labels.values import own_values
from curation.runs.summary import summarise
from curation.sources import open_source
from tests.labels.race_weights import install_gender_and_age, install_race_weights
from tests.planted import People, table

AGES = [21, 25.5, 29, 20, 28, 22, 30, 39.9, 34, 71, 95, None]
"""Six in their twenties, three in their thirties and two over seventy."""


@pytest.fixture
def pool(tmp_path):
    """Write twelve people with a value of each column for each, and curate them."""

    def curate(columns, **settings):
        people = People().crowd(12, images=4)
        labels = pl.DataFrame({"identity": list(people), **columns}, strict=False)
        table(people).join(labels, on="identity").write_parquet(tmp_path / "pool.parquet")
        source, cache = tmp_path / "pool.parquet", tmp_path / "cache"
        return curation.clean(source, tmp_path / "run", cache=cache, **settings)

    return curate


def kept(run, *columns):
    counts = run.manifest.group_by(columns).agg(pl.col("identity").n_unique()).collect()
    return {"_".join(row[:-1]): row[-1] for row in counts.rows()}


def test_ages_in_years_are_balanced_in_bands_that_reach_every_output(pool):
    run = pool({"Age": AGES}, balance_by="age")
    bands = {"20-29": 2, "30-39": 2, "70+": 2}
    assert kept(run, "age") == bands
    short = run.table("shortfall").select("group", "usable_identities").collect()
    assert short.rows() == [("20-29", 6), ("30-39", 3), ("70+", 2)]
    assert "20-29 2, 30-39 2, 70+ 2" in summarise(run) and "have no age" in summarise(run)
    assert "<th>30-39" in (run.path / "report.html").read_text()
    assert curation.verify(run).ok
    [current] = (r for r in curation.sweep(run, at=[0.5])["kept"]["identity"] if r["current"])
    assert current["groups"] == run.record["counts"]["groups"]


def test_a_labels_file_overrides_and_any_name_will_do(pool, tmp_path):
    names = ["label", "Status", "group", "listed", "size", "kind", "len", "label origin"]
    rows = [f"p{n:03},{'<b>' if n < 4 else 'None'}{',x' * 7},{'fm'[n % 2]}" for n in range(12)]
    (tmp_path / "l.csv").write_text("\n".join([",".join(["identity", *names, "sex"]), *rows]))
    run = pool({"label": ["y"] * 12}, labels=tmp_path / "l.csv", balance_by=["gender", *names])
    assert kept(run, "gender", "label_") == dict.fromkeys(
        ["female_<b>", "female_none", "male_<b>", "male_none"], 2
    )
    manifest = run.manifest.collect()
    assert sorted(set(manifest["label"])) == list(range(8))
    assert set(manifest["status_"]) == set(manifest["group"]) == set(manifest["listed"]) == {"x"}
    assert "female_<b>" not in (run.path / "report.html").read_text()
    assert curation.verify(run).ok
    [answer] = curation.explain(run, "p000")
    assert (answer["kind"], answer["attributes"]["kind"]["value"]) == ("identity", "x")


def test_shares_are_typed_as_pairs(pool, tmp_path, capsys):
    pool({"ethnicity": ["asian"] * 3 + ["white"] * 7 + ["black"] * 2})
    flags = ["--out", str(tmp_path / "run"), "--cache", str(tmp_path / "cache"), "--shares"]
    command = ["clean", str(tmp_path / "pool.parquet"), *flags]
    assert main([*command, "Asian=0.5, white=0.5"]) == 0
    assert kept(curation.open_run(tmp_path / "run"), "ethnicity") == {"asian": 3, "white": 3}
    assert main([*command, "asian:0.5"]) == 2 and "NAME=VALUE" in capsys.readouterr().err
    main(["clean", "--help"])
    assert "asian=0.5,white=0.5" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by_gender": True}, "by gender, since no identity has one.*needs images"),
        ({"balance_by": "pose"}, "by pose.*deepface gives only"),
        ({"balance_by": "age", "shares": {"20-28": 1}}, "Did you mean '20-29'"),
        ({"balance_by": "a,b,c"}, "1,728 groups"),
        ({"balance_by": "age", "balance": "none"}, "need balance"),
    ],
)
def test_what_cannot_be_balanced_is_named(pool, settings, message):
    columns = {"ethnicity": ["asian"] * 12, "age": AGES} | {name: range(12) for name in "abc"}
    with pytest.raises(InputError, match=message):
        pool(columns, **settings)


def test_a_probe_of_two_columns_labels_other_people(tmp_path):
    def write(name, seed, labelled):
        people, parts = People(seed), []
        for n in range(40):
            sex, hat = n % 2, n % 8 < 2
            person = people.person() + 0.4 * np.eye(128)[[sex, 2 + hat]].sum(axis=0)
            images = people.near(person / np.linalg.norm(person), 0.9, 3)
            labels = {"sex": pl.lit("fm"[sex]), "hat": hat} if labelled else {}
            parts.append(table({f"{n}": images}).with_columns(**labels))
        pl.concat(parts).write_parquet(tmp_path / name)
        return tmp_path / name

    probe, cache = tmp_path / "probe.json", tmp_path / "cache"
    result = curation.probe(write("a.parquet", 0, True), probe, column=["sex", "hat"], cache=cache)
    assert result["columns"]["hat"]["groups"] == ["false", "true"]
    settings = {"labeller": probe, "balance_by": ["gender", "hat"], "cache": cache}
    run = curation.clean(write("b.parquet", 1, False), tmp_path / "run", **settings)
    found, n = run.identities.collect(), pl.col("identity").cast(int)
    right = ((pl.col("gender") == "male") == (n % 2 == 1)) & (
        (pl.col("hat") == "true") == (n % 8 < 2)
    )
    assert found.filter(right).height >= 34
    assert found["hat_origin"].str.starts_with("model:probe").all()
    assert len(set(kept(run, "gender", "hat").values())) == 1


def test_deepface_gives_gender_and_age_only_when_asked(drawn, thin, tmp_path, monkeypatch):
    install_race_weights(tmp_path / "home", monkeypatch)
    settings = {**thin, "quality": "off", "preview": 4}
    run = curation.clean(drawn / "reference", tmp_path / "run", **settings)
    assert run.record["labeller"]["attributes"] == ["ethnicity"]
    install_gender_and_age(tmp_path / "home", monkeypatch)
    (tmp_path / "l.csv").write_text("identity,gender,age\n007,m,64\n")
    settings |= {"labels": tmp_path / "l.csv", "balance_by": ["gender", "age"], "preview": None}
    run = curation.clean(
        drawn / "reference", tmp_path / "run", shares={"female_60-69": 1}, **settings
    )
    assert list(kept(run, "gender", "age")) == ["female_60-69"]
    origins = dict(run.identities.select("identity", "age_origin").collect().rows())
    assert (origins["007"], origins["006"]) == ("supplied", "model:deepface")

    (tmp_path / "l.csv").write_text("identity,age\n007,young\n")
    with pytest.raises(InputError, match=r"'young', and deepface would give"):
        curation.clean(drawn / "reference", tmp_path / "run", **settings)


def test_a_pose_beside_the_images_is_kept_for_each_and_names_the_run(drawn, thin, tmp_path):
    source, runs = drawn / "reference", []
    keys = sorted(path.relative_to(source).as_posix() for path in source.glob("*/*"))
    for other in ("left", "right"):
        poses = {key: other if key.endswith("/1.jpg") else "front" for key in keys}
        pl.DataFrame({"file_name": keys, "pose": poses.values()}).write_csv(source / "metadata.csv")
        settings = {**thin, "labeller": "none", "quality": "off", "balance_by": "pose"}
        run = curation.clean(source, tmp_path / "run", **settings)
        rows = dict(run.manifest.select("key", "pose").collect().rows())
        assert rows.items() <= poses.items() and other in rows.values()
        assert "pose varies within" in summarise(run)
        runs.append((run.record["run_id"], run.entry("reference")["fingerprint"]))
    plain = curation.clean(source, tmp_path / "run", **thin, labeller="none", quality="off")
    assert runs[0][0] != runs[1][0]
    assert runs[0][1] == runs[1][1] == plain.entry("reference")["fingerprint"]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "images", "json", "npz"])
def test_each_form_with_columns_gives_them(tmp_path, drawn, form):
    image = (drawn / "reference" / "007" / "1.jpg").read_bytes()
    rows = pl.DataFrame({"path": ["a/1.jpg", "b/1.jpg"], "identity": ["a", "b"], "Age": [34.5, 8]})
    folder, path = tmp_path / "set", tmp_path / "set" / f"list.{form}"
    for name, identity, age in rows.rows():
        (folder / identity).mkdir(parents=True)
        (folder / name).write_bytes(image)
        if form == "json":
            (folder / identity / "1.json").write_text(json.dumps({"Age": age}))
    if form == "npz":
        np.savez(path, embedding=np.eye(2), identity=["a", "b"], Age=[34.5, 8])
    elif form == "images":
        rows.with_columns(image=pl.lit(image)).write_parquet(path)
    elif form != "json":
        getattr(rows, f"write_{form.replace('jsonl', 'ndjson')}")(path)
    found = open_source(folder if form == "json" else path, attributes=["age", "pose"])
    items = (found.items() if form == "npz" else found.items).sort("identity")
    assert own_values(items, "age").to_list() == ["30-39", "3-9"]
    assert own_values(items, "pose").is_null().all()
