import csv
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from curation.decisions.file import Decision, change_decisions, read_decisions
from curation.decisions.sheet import as_cell, as_text
from curation.errors import InputError

HEADER = "identity,action,key,target\n"
AWKWARD = st.text("'\" =+-@,;|\t\r\n07e.a\\é\u200b", min_size=1, max_size=6) | st.text(min_size=1)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "decisions.csv"


def test_a_spreadsheet_is_read_and_its_own_content_survives_a_change(file):
    file.write_text(
        "\ufeffMy review;;\r\n\r\nWho;Action;Identity\r\nme; Keep ;007\r\n;drop;b\r\nlater;;\r\n"
    )
    assert read_decisions(file) == [Decision("007", "keep"), Decision("b", "drop")]
    assert [row.line for row in read_decisions(file)] == [4, 5]
    file.chmod(0o640)
    change_decisions(file, [Decision("c", "merge", target="007")], [Decision("b", "drop")])
    assert file.read_text("utf-8-sig").splitlines() == [
        "My review;;;",
        "Who;Action;Identity;target",
        "me;Keep;007;",
        "later;;;",
        ";merge;c;'007",
    ]
    assert file.stat().st_mode & 0o777 == 0o640


def test_a_parquet_file_keeps_its_columns(tmp_path):
    file = tmp_path / "decisions.parquet"
    rows = {"Identity": [1.0, 2.0], "action": ["keep", "drop"], "hours": [0.5, 2.0]}
    pl.DataFrame(rows).write_parquet(file)
    assert change_decisions(file, [Decision("1", "drop")]) == [Decision("1", "keep")]
    assert read_decisions(file) == [Decision("2", "drop"), Decision("1", "drop")]
    assert pl.read_parquet(file)["hours"].to_list() == [2.0, None]


@pytest.mark.parametrize("name", ["decisions.csv", "decisions.parquet"])
@given(text=AWKWARD.filter(str.strip))
@example(text="=HYPERLINK(1)")
@example(text="' '")
@example(text=";0\r")
@example(text="'007")
def test_text_comes_back_exactly_and_is_no_formula(tmp_path_factory, name, text):
    file = tmp_path_factory.mktemp("text") / name
    row = Decision(text, "move", text, text, text, text, text)
    change_decisions(file, [row])
    change_decisions(file, [other := Decision("other", "drop")])
    assert read_decisions(file) == [row, other]
    if name.endswith("csv"):
        with file.open(encoding="utf-8-sig", newline="") as lines:
            assert not any(
                c.lstrip().startswith(tuple("=+-@")) for r in csv.reader(lines) for c in r
            )


def test_only_what_a_spreadsheet_would_change_is_marked():
    for text in ("007", "1e5", "3/4", "Mar-1", "TRUE", "12:30", "-a"):
        assert as_cell(text) == f"'{text}"
    for text in ("p007", "007/1.jpg", "'t Hooft", "Mary", "e"):
        assert as_cell(text) == as_text(text) == text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,kep", "line 2: 'kep' is no action. Did you mean 'keep'"),
        ("a,", "line 2: '' is no action"),
        (",drop", "line 2: the identity is empty"),
        ("a,merge", "line 2: merge needs a target"),
        ("a,merge,a/1,b", "use move"),
        ("a,move,,b", "use merge"),
        ("a,drop,,b", "takes no target"),
        ("a,merge,,a", "into itself"),
        ("a,keep\nb,keep\na,drop", r"line 2 \(keep 'a'\) and line 4 \(drop 'a'\) contradict"),
        ("a,move,a/1,b\na,move,a/1,c", "line 2 .* line 3"),
        ("a,merge,,b\na,drop", "line 2 .* line 3"),
        ("z,merge,,a\na,merge,,b\nb,merge,,c\nc,merge,,a", "csv, line 3 .* line 4 .* line 5"),
        ("a,drop\na,keep,a/1", "line 2 .* line 3"),
        ("b,drop\na,merge,,b\na,keep,a/1", "line 2 .* line 4"),
    ],
)
def test_wrong_rows_are_refused_by_line(file, rows, message):
    file.write_text(HEADER + rows)
    with pytest.raises(InputError, match=message):
        read_decisions(file)


def test_a_file_that_lost_its_content_is_not_taken_for_no_decisions(file):
    file.touch()
    with pytest.raises(InputError, match="is empty"):
        read_decisions(file)
    change_decisions(file)
    assert read_decisions(file) == []


def test_rows_that_can_all_be_obeyed_stand_together(file):
    file.write_text(HEADER + "a,drop\na,drop\na,move,a/1,b\na,keep,a/1\nb,keep\nb,drop,b/1")
    assert len(read_decisions(file)) == 6


def test_a_change_can_be_undone_and_a_refused_one_changes_nothing(file):
    first, second = Decision("a", "keep", note="why"), Decision("a", "drop", source="gen")
    change_decisions(file, [first])
    assert change_decisions(file, [second]) == [first]
    before = file.read_bytes()
    with pytest.raises(InputError, match="contradict"):
        change_decisions(file, [Decision("a", "keep", "gen", "a/1")])
    assert file.read_bytes() == before
    change_decisions(file, [first], [second])
    assert read_decisions(file) == [first]


def test_writers_lose_none_of_each_others_rows(file):
    rows = [Decision(f"p{n}", "drop") for n in range(24)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: change_decisions(file, [row]), rows))
    assert set(read_decisions(file)) == set(rows)
