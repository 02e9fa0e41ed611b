"""A ratio means something only if the baseline does the job and the measurement is right."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.measure import run
from benchmarks.simulate import Recipe, simulate

RECIPE = Recipe(4000, 100, 2000, 50, leaked=0.05, leaked_images=0.01, copies=0.01, ethnicity=True)


def test_the_papers_script_drops_what_was_planted_and_little_else(tmp_path):
    truth, out = simulate(tmp_path, RECIPE), tmp_path / "manifest.parquet"
    command = [sys.executable, "-m", "benchmarks.papers_script", truth.pool, truth.reference, out]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])

    kept = (
        pl.read_parquet(truth.pool)["key"].is_in(pl.read_parquet(out)["key"].to_list()).to_numpy()
    )
    planted = truth.intruder | truth.leaked_image | truth.copy | truth.leaked[truth.identity]
    assert not kept[planted].any()
    standing = np.bincount(truth.identity, kept) > 0
    twins = np.flatnonzero(truth.duplicate_of >= 0)
    assert len(twins) == 2 and (standing[twins] != standing[truth.duplicate_of[twins]]).all()
    assert kept[standing[truth.identity] & ~planted].all()
    assert standing[~truth.crowded & ~truth.leaked].sum() == 73


def test_the_same_seed_draws_the_same_tables(tmp_path):
    first, second = (simulate(tmp_path / name, RECIPE) for name in "ab")
    assert first.pool.read_bytes() == second.pool.read_bytes()


def test_peak_memory_is_the_commands_own():
    ballast = np.ones(300_000_000, np.uint8)
    measured = run([sys.executable, "-c", "print(len(b'x' * 100_000_000))"])
    assert 100e6 < measured.peak_bytes < ballast.nbytes / 2
    assert measured.output == "100000000\n"
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        run([sys.executable, "-c", "1 / 0"])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("after_embedding 2k --no-reruns", "the product's time"),
        ("cleaners --images 1000 --people 0", "Vec2Face twin"),
        ("coverage --identities 500 --kinds 20 --keep 50", "coverage"),
        ("fuzz recordio --seconds 1", " 0 findings"),
        ("fuzz_pairs lists 1", "no findings"),
        ("image_choice drawn --people 8 --seeds 0 --steps 2", "middling     drawn"),
        ("feed --images 300", "ceiling"),
        ("candidates --scale 0.001", "variety"),
        ("interfaces tables 200", "sweep"),
        ("reading --images 300 --rows 1000", "from one row group"),
        ("report . --images 2000 --identities 50 --reference-images 6000", "diff: "),
        ("review . --images 600 --identities 60 --reference-images 99", "identity "),
        ("separation --identities 400", "spread evenly"),
        ("settling --scale 0.01", "5 of 50 on the twin of DCFace, random"),
        ("training_speed", "scoring 6,000"),
    ],
)
def test_a_benchmark_runs_at_a_small_size(command, expected, tmp_path):
    assert expected in benchmark(command, tmp_path)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cleaners --images 500 --people 12", "saved six ways"),
        ("embedding --images 4", "ONNX file, first use"),
        ("images speed", "find landmarks and occlude"),
        ("margin --images 400 --trials 1", "margin"),
    ],
)
def test_a_benchmark_runs_on_real_faces(command, expected, shared, tmp_path):
    assert expected in benchmark(command, tmp_path)


def test_the_whole_job_keeps_the_identities_that_the_papers_script_keeps(shared, sface, tmp_path):
    output = benchmark(f"whole_job --identities 8 --images 20 --model {sface}", tmp_path)
    assert output.count("7 identities, 0 not as the script's") == 3


def benchmark(command, folder):
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    arguments = [sys.executable, "-m", *f"benchmarks.{command}".split()]
    return subprocess.check_output(arguments, cwd=folder, env=variables, text=True)
