"""Later files are read as the training file was."""

import datetime as dt

import pytest

from polymargin.tables import text
from polymargin.tables.costs import read_costs
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.rereading import feature_blocks, read_labelled_file

TRAINING = "mass;code;day;label\n1,5;007;01/31/2024;a\n2,5;A1;02/01/2024;b\n3;Z;;a\n"


@pytest.fixture
def reread(read, write):
    def reread(content, training=TRAINING):
        blocks = feature_blocks(write(content, "new"), read(training).recipe, ReadOptions(), [])
        return [row for X, _ in blocks for row in X.rows()]

    return reread


def test_ambiguous_cells_are_read_as_in_training(reread):
    assert reread("mass;code;day\n1.250;007;01/02/2024\n") == [
        (1250, "007", dt.datetime(2024, 1, 2))
    ]


def test_a_file_from_another_locale_is_read_in_its_own(reread):
    assert reread("mass,code,day\n1.250,007,25/02/2024\n") == [
        (1.25, "007", dt.datetime(2024, 2, 25))
    ]


def test_columns_match_by_header(reread):
    assert reread("Day,extra,extra,CODE,mass \n,x,y, a1,2\n") == [(2, "A1", None)]


def test_one_column_never_stands_for_two(reread):
    with pytest.raises(ValueError, match="no column 'X'"):
        reread("x,y\n1,2\n", training="x,X,label\n1,2,a\n3,4,b\n")


def test_an_unseen_category_is_missing_and_reported(reread, caplog):
    assert reread("mass,code,day\n1,B2,\n2,NA,\n") == [(1, None, None), (2, None, None)]
    assert "did not see: 'B2'." in caplog.text


def test_text_in_a_number_column_is_named(reread):
    with pytest.raises(ValueError, match="'heavy' in row 2"):
        reread("mass,code,day\nheavy,007,\n")


def test_later_blocks_keep_the_style_of_earlier_ones(reread, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 40)
    rows = reread("mass,code,day\n1,Z,25/02/2024\n" + "1,Z,01/02/2024\n" * 20)
    assert {day.month for _, _, day in rows} == {2}


def test_labels_take_the_spelling_of_training(read, write):
    path = write("mass,code,day,Label\n1,Z,,A\n1,Z,,\n1,Z,,new\n", "new")
    data = read_labelled_file(path, read(TRAINING).recipe, ReadOptions(), ["a", "b"])
    assert data.labels.tolist() == ["a", "new"]


def test_libsvm_rows_get_the_width_of_training(read, write):
    recipe = read("1 1:1 3:1\n2 2:1\n", Roles()).recipe
    for content, expected in [("0 1:5\n", [5, 0, 0]), ("0 0:9 3:4 8:1\n", [0, 0, 4])]:
        [(X, _)] = feature_blocks(write(content, "new"), recipe, ReadOptions(), [])
        assert X.toarray().tolist() == [expected]


def test_costs_are_matched_by_class_name(write):
    path = write("true,C,a,b\nb,4,3,0\nc,0,5,6\na,2,0,1\n")
    assert read_costs(path, "abc", ReadOptions()).tolist() == [[0, 1, 2], [3, 0, 4], [5, 6, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",cat,dgo\ncat,0,1\ndog,1,0\n", "'dgo' is not a class. Did you mean 'dog'"),
        (",cat,dog\ncat,0,1\n", "'dog' is not there"),
        (",cat,dog\ncat,0,-1\ndog,1,0\n", "costs of 0 or more.* in row 2"),
        (",cat,dog\ncat,0,1\ndog,1,2\n", "row 3: a right prediction must cost 0"),
    ],
)
def test_a_fault_in_the_costs_is_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_costs(write(content), ["cat", "dog"], ReadOptions())
