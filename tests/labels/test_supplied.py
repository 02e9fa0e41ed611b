import polars as pl
import pytest

from curation.errors import InputError
from curation.labels.supplied import read_labels, read_training_labels

EXPECTED = [(None, "007", "east asian", "female"), (None, "Zoë/1", "latino hispanic", None)]


def written(tmp_path, text):
    path = tmp_path / "labels.csv"
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        "identity,ethnicity,gender\n007,east asian,female\nZoë/1,latino hispanic,\n",
        "\ufeffMy labels;;\r\n\r\nSex;Race;Subject ID\r\n"
        "F;East Asian;007\r\n;Latino_Hispanic;Zoë\\1\r\n",
        "file\tidentity\trace\tgender\na\t007\tEast_Asian\t\nb\t007\teast asian\tFemale\n"
        "c\t./Zoë/1/\tLatino Hispanic\t\nd\t8\tN/A\t\n",
    ],
)
def test_spellings_of_one_file_agree(tmp_path, text):
    assert read_labels(written(tmp_path, text)).rows() == EXPECTED


@pytest.mark.parametrize("kind", [pl.Int32, pl.Float64, pl.String])
def test_parquet_is_recognised_from_its_content(tmp_path, kind):
    table = {
        "Source": ["a", "b", "b"],
        "identity": pl.Series([10, 10, 2]).cast(kind),
        "Race": pl.Series(["Black", "White", None], dtype=pl.Categorical),
    }
    pl.DataFrame(table).write_parquet(tmp_path / "labels[1].dat")
    assert read_labels(tmp_path / "labels[1].dat").rows() == [
        ("a", "10", "black", None),
        ("b", "10", "white", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("identity,race\na,black\nb,white\na,asian\n", "'a'.*'black' on line 2.*'asian' on line 4"),
        ("identity,race\na,black\n,white\n", "line 3: the identity is empty"),
        ("name,race\na,black\n", "no column called 'identity'"),
        ("identity,age\na,30\n", "holds no labels"),
        ("PAR1 and then nothing", "Cannot read"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(written(tmp_path, text))


def test_a_misnamed_ethnicity_column_is_not_lost_silently(tmp_path, caplog):
    labels = read_labels(written(tmp_path, "identity,origin,gender\n1,black,male\n"))
    assert labels.rows() == [(None, "1", None, "male")] and "not used: origin" in caplog.text


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_labels(tmp_path / "absent.csv")


def test_training_labels_name_images_or_identities(tmp_path):
    by_file = read_training_labels(written(tmp_path, "file,age,race\n1.jpg,30-39,White\n"))
    assert by_file.to_dicts() == [{"key": "1.jpg", "ethnicity": "white"}]
    by_person = read_training_labels(written(tmp_path, "identity,race\n1,White\n"))
    assert by_person.to_dicts() == [{"identity": "1", "ethnicity": "white"}]
    with pytest.raises(InputError, match="whom it labels"):
        read_training_labels(written(tmp_path, "age,race\n30,White\n"))
