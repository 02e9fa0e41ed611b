"""Does curation help? `python -m benchmarks.does_curation_help --work DIR`.

Trains the same network, for the same steps and image budget, on three selections from one pool,
and scores each on unseen people. Without --source, each seed draws its own pool. A second call
with the same --work keeps the checkpoints that are finished.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.cluster import DBSCAN

import curation
from benchmarks import noisy_pool
from benchmarks.papers_script import NEIGHBOUR
from curation.arrays import Floats, unit
from curation.cli.console import show_progress
from curation.config.catalog import DEMO_SETTINGS
from curation.config.settings import Dataset, EmbedSettings
from curation.config.training import TrainOptions
from curation.datasets.inputs import embed_alone
from curation.drawn import inputs
from curation.evaluation.evaluate import check_pairs, evaluate
from curation.files.hashing import content_hash, fingerprint
from curation.runs.record import save_record
from curation.runs.run import Run
from curation.runs.schema import write_table
from curation.training.train import train

MEASURES = ("accuracy", "eer", "fnmr_at_fmr_0.001")
COLUMNS = ("source", "identity", "key", "content_hash")


def at_random(run: Run, rng: np.random.Generator) -> pl.DataFrame:
    """Any images that give a crop."""
    usable = run.images.filter(~pl.col("status").is_in(["unreadable", "no_face"])).collect()
    return usable[rng.permutation(usable.height)].head(run.settings.budget)


def as_in_the_papers(run: Run, rng: np.random.Generator) -> pl.DataFrame:
    """DBSCAN, centres against real centres, keep-first, then as many identities as fit."""
    settings = run.settings
    real = [
        unit(vectors.sum(axis=0))
        for dataset in run.references
        for _, vectors in _identities(dataset, run)
    ]
    listed = int(run.identities.select(pl.len()).collect().item())
    centres, kept = np.zeros((len(real) + listed, run.record["model"]["width"]), np.float32), []
    centres[: len(real)] = np.reshape(real, (len(real), centres.shape[1]))
    dbscan = DBSCAN(1 - NEIGHBOUR, min_samples=settings.min_samples, metric="cosine")
    for images, vectors in (each for source in run.sources for each in _identities(source, run)):
        labels = dbscan.fit_predict(vectors)
        inside = labels == np.bincount(labels[labels >= 0], minlength=1).argmax()
        centre, count = unit(vectors[inside].sum(axis=0)), len(real) + len(kept)
        near = centres[:count] @ centre
        leaked = (near[: len(real)] > settings.overlap_threshold).any()
        repeated = (near[len(real) :] > settings.identity_threshold).any()
        if inside.sum() >= settings.min_images and not leaked and not repeated:
            centres[count] = centre
            kept.append(images.filter(inside).with_columns(turn=rng.permutation(inside.sum())))
    order = rng.permutation(len(kept))[: settings.budget // settings.min_images]
    chosen = pl.concat(kept[number] for number in order)
    return chosen.sort("turn", maintain_order=True).head(settings.budget)


def ours(run: Run, rng: np.random.Generator) -> pl.DataFrame:
    return run.manifest.collect()


SELECTIONS = {"random": at_random, "papers": as_in_the_papers, "ours": ours}


def _identities(dataset: Dataset, run: Run) -> list[tuple[pl.DataFrame, Floats]]:
    """Each identity's images and vectors, by name. The run left the vectors in the store."""
    [embedded] = embed_alone(dataset, run.settings).all
    items = embedded.items.with_row_index("row").filter(embedded.embeddings.failures < 0)
    items = items.select(
        "row", *COLUMNS[2:], source=pl.lit(dataset.name), identity=pl.coalesce("identity", "key")
    )
    parts = items.sort("identity", "key").partition_by("identity")
    return [
        (part, embedded.embeddings.vectors[part["row"].to_numpy().astype(int)]) for part in parts
    ]


def with_manifest(run: Run, images: pl.DataFrame, folder: Path) -> Path:
    """A stand-in for the run with other images in its manifest, which `train` reads alike."""
    folder.mkdir(exist_ok=True)
    label = pl.struct("source", "identity").rank("dense") - 1
    manifest = images.select(
        *COLUMNS, label=label, ethnicity=None, gender=None, centre_similarity=None, repeat=False
    )
    write_table(folder, "manifest", [manifest], run.record["run_id"])
    rows = run.images.drop("status").join(
        manifest.lazy().select("source", "key"), on=["source", "key"]
    )
    rows = rows.with_columns(status=pl.lit("selected")).collect()
    write_table(folder, "images", [rows], run.record["run_id"])
    save_record(folder, run.record.copy())
    return folder


def trial(run: Run, name: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    images = SELECTIONS[name](run, np.random.default_rng(seed))
    training = TrainOptions(**json.loads(options.train) | {"seed": seed})
    content = content_hash(images.select(COLUMNS).sort("*").write_csv().encode())
    checkpoint = options.work / f"{name}-{fingerprint(content, training)}.safetensors"
    if not checkpoint.exists():
        folder = with_manifest(run, images, options.work / "selection")
        train(folder, [], training, EmbedSettings(), checkpoint)
    shared = run.settings.model_dump(include={"align", "detector", "cache"})
    scored = EmbedSettings(model=str(checkpoint), precision="fp32", **shared)
    result = evaluate(options.pairs, options.images, scored)
    counts = {"images": images.height, "identities": images.n_unique(["source", "identity"])}
    return {"selection": name, "seed": seed, **counts, **{key: result[key] for key in MEASURES}}


def curated(seed: int, options: argparse.Namespace) -> Run:
    settings = {"labeller": "none", "budget": options.budget, **json.loads(options.settings)}
    sources, references = options.source, options.reference
    if not sources:
        pool = options.work / f"pool-{seed}"
        if not pool.exists():
            noisy_pool.draw_pool(options.work / "drawing", seed)
            (options.work / "drawing").rename(pool)
        sources, references = [pool / "synthetic"], [pool / "reference"]
        settings = (
            DEMO_SETTINGS | {"model": str(inputs.MODEL), "cache": options.work / "cache"} | settings
        )
    return curation.clean(sources, options.work / f"run-{seed}", references, **settings)


def main(arguments: list[str] | None = None) -> pl.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for runs and models")
    parser.add_argument("--source", action="append", default=[])
    parser.add_argument("--reference", action="append", default=[])
    parser.add_argument("--pairs", help="test pairs, needed with --source")
    parser.add_argument("--images", help="where the images of the pairs are")
    parser.add_argument("--budget", type=int, help="default: 500,000, or 3,000 drawn faces")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--settings", default="{}", help="curation settings, as JSON")
    parser.add_argument("--train", help="training options, as JSON")
    options = parser.parse_args(arguments)
    options.work.mkdir(parents=True, exist_ok=True)
    if options.source and not options.pairs:
        parser.error("--source needs --pairs")
    options.budget = options.budget or (500_000 if options.source else 3000)
    drawn = {"scratch": "thin", "steps": 600, "loss": "cosface", "logit_scale": 32}
    options.train = options.train or json.dumps({"scratch": "ir50"} if options.source else drawn)
    options.pairs = options.pairs or noisy_pool.draw_test_pairs(options.work / "test")
    check_pairs(options.pairs, options.images)

    trials = []
    for seed in options.seeds:
        run = curated(seed, options)
        for name in SELECTIONS:
            trials.append(trial(run, name, seed, options))
            print(json.dumps(trials[-1]), flush=True)
    table = pl.DataFrame(trials)
    for (name,), part in table.group_by("selection", maintain_order=True):
        cells = [f"{key} {part[key].mean():.2%} ± {part[key].std() or 0:.2%}" for key in MEASURES]
        print(f"{name:<8}", *cells, sep="   ")
    return table


if __name__ == "__main__":
    with show_progress():
        main()
