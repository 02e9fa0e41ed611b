import itertools

import pytest

from tests.decisions.oracle import write_decisions


@pytest.fixture
def decided(tmp_path):
    """Write some rows as a new decisions file."""
    numbers = itertools.count()
    return lambda *rows: write_decisions(tmp_path / f"decisions{next(numbers)}.csv", rows)
