import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.errors import InputError
from curation.sources import open_source
from curation.sources.delimited import parse_rows
from tests.sources.containers import folder

COLUMNS = {"path": ("file",), "identity": ("id", "subject")}


@pytest.mark.parametrize(
    "text",
    [
        'path,identity\n"a,b.png",007\nc.png,7\n',
        "\ufeffPath ; Identity\r\na,b.png ; 007\r\nc.png; 7",
        "sep=;\nID;File\n007;a,b.png\n7;c.png\n",
        "file\tsubject\tnote\ra,b.png\t007\rc.png\t7\tx; y\r",
        'Faces, June,\n,,\n,path,identity\n,"a,b.png",007\n\n,path,identity\n,c.png,7,,\n,,\n',
        'id,path,identity\n1,"a,b.png",007\n2,c.png,7\n',
    ],
)
def test_files_as_people_save_them(text):
    rows = parse_rows(text.encode(), "list", COLUMNS)
    assert rows.drop("line").rows() == [("a,b.png", "007"), ("c.png", "7")]


def test_lines_are_the_file_s_own():
    assert parse_rows(b'a,b\n\n"x\ny",1\nz,\n', "list").rows() == [(3, "x\ny", "1"), (5, "z", None)]
    assert parse_rows(b"a;b\nc;d", "list", header=False).rows() == [(1, "a", "b"), (2, "c", "d")]


cells = st.text('ab0,;\t|"\n é', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells), min_size=1), st.sampled_from(",;\t"))
def test_what_a_csv_writer_writes_reads_back(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([tuple(COLUMNS), *rows])
    assert parse_rows(text.getvalue().encode(), "list", COLUMNS).drop("line").rows() == rows


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"path,identity\n", "holds no images"),
        (b"path,identity\nRen\xe9.png,1\n", "Save it as CSV UTF-8"),
        (b"0.png,1,White\n", "no column called 'identity' or 'path'"),
        (b"path,race\n0.png,White\n", "no column called 'identity'"),
        (b"path race\n0.png White\n", "Spaces do not divide"),
        (b"0.png 1\n1.png 1 2\n", "line 2: expected a path and a label"),
        (b"path,identity\n0.png,1\n\0/1.png,1\n", "line 3: the path holds a zero"),
        (b"0.png 1\n1.png\n", "line 2: the identity is empty"),
        (b"path,identity\n0.png,1\n1.png,#REF!\n", "line 3: the identity is empty, or a word"),
        (b'{"path": "0.png", "label": 1}\n[1]', "line 2: expected one JSON object"),
        (b"path,id,subject\n0.png,1,2\n", "could each be the identity"),
        (b"path,identity\n0.png,Lee, Ann\n", "line 2: 3 cells under 2"),
        (b'path,identity\n0.png,"1\n1.png,2\n', "line 2.*quotes"),
        (b"path,identity\n0.png,1\n1.png,\n", "line 3: the identity is empty"),
        (b"path,identity\n0.png,1.23457E+11\n", "line 2: a spreadsheet has rounded"),
        (b"path,identity\nelsewhere/0.png,1\n", "relative to the list's own folder"),
    ],
)
def test_a_list_that_is_ambiguous_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        open_source(str(folder(tmp_path, {"list.csv": data, "0.png": b""}) / "list.csv"))


def test_every_row_of_a_list_is_kept(tmp_path, listed):
    rows = f"file,id,race,sex\n../0.png,1,Black,F\n{tmp_path}/0.png,2\ngone.png,2\n../0.png,3\n"
    path = folder(tmp_path, {"0.png": b"A", "lists/a.csv": rows.encode()}) / "lists/a.csv"
    assert list(listed(path).values()) == [("1", b"A"), ("2", b"A"), ("2", None), ("3", b"A")]
    assert open_source(str(path)).items["ethnicity", "gender"].row(0) == ("black", "female")


def test_an_accent_is_found_in_either_spelling(tmp_path, listed):
    files = {"Zo\u00eb.png": b"A", "list.csv": "path,identity\nZoe\u0308.png,1".encode()}
    assert list(listed(folder(tmp_path, files) / "list.csv").values()) == [("1", b"A")]
