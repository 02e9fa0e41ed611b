import json
import re

import pytest

from tests.planted import People, unit


def test_two_generators_stand_side_by_side(curate_sources, cli):
    people = People(3, width=512)
    tight, loose = people.crowd(10, similarity=0.9), people.crowd(10, similarity=0.75)
    loose["p009"] = people.near(unit(loose["p000"].sum(axis=0)), 0.75, 8)[:6]
    loose["p001"][0] = people.person()
    # A full budget must not look like a low yield.
    runs = curate_sources("a", {"gan": tight}, budget=40), curate_sources("b", {"diffusion": loose})
    paths = [run.path for run in runs]
    sides = json.loads(cli("diff", *paths, "--json")[1])["generators"]
    gan, diffusion = sides["old"]["gan"], sides["new"]["diffusion"]
    assert (gan["yield"], gan["identity_yield"], gan["dropped"]) == (1, 1, {})
    assert diffusion["dropped"] == pytest.approx({"outlier": 1 / 78, "duplicate_identity": 6 / 78})
    assert gan["measures"]["after"]["variety"] == pytest.approx(1 - 0.9**2, abs=0.02)
    assert diffusion["measures"]["after"]["variety"] == pytest.approx(1 - 0.75**2, abs=0.02)
    text = cli("diff", *paths)[1]
    for row in ("old: gan +new: diffusion", "\nyield +100.0% +91.0%", "identity yield +100.0% +90"):
        assert re.search(row, text)
    assert "not_in_input" not in text
