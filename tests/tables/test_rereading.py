"""Later files are read as the training file was."""

import datetime as dt

import pytest

from polymargin.datasets.costs import read_costs
from polymargin.datasets.scoring import feature_blocks, read_labelled_file
from polymargin.tables import text
from polymargin.tables.options import ReadOptions, Roles

TRAINING = "mass;code;day;label\n1,5;007;01/31/2024;a\n2,5;A1;02/01/2024;b\n3;Z;;a\n"


@pytest.fixture
def reread(read, write):
    def reread(content, training=TRAINING):
        blocks = feature_blocks(
            write(content, "new"), read(training).data.X.schema, ReadOptions(), []
        )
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


def test_an_unseen_category_is_missing(reread):
    assert reread("mass,code,day\n1,B2,\n2,NA,\n") == [(1, None, None), (2, None, None)]


def test_text_in_a_number_column_is_named(reread):
    with pytest.raises(ValueError, match="'heavy' in row 2"):
        reread("mass,code,day\nheavy,007,\n")


def test_later_blocks_keep_the_style_of_earlier_ones(reread, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 40)
    rows = reread("mass,code,day\n1,Z,25/02/2024\n" + "1,Z,01/02/2024\n" * 20)
    assert {day.month for _, _, day in rows} == {2}


@pytest.mark.parametrize("block_bytes", [20, 1000])
@pytest.mark.parametrize("totals", ["3,Total,\n", "3,,Summe:", "\n3,GRAND TOTAL,\n,,\n"])
def test_a_last_row_of_totals_gets_no_prediction(reread, monkeypatch, caplog, totals, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    assert reread("mass,code,day\n1,Z,\n2,Z,\n" + totals) == [(1, "Z", None), (2, "Z", None)]
    assert "holds totals" in caplog.text


@pytest.mark.parametrize("block_bytes", [8, 1000])
@pytest.mark.parametrize("rows", ["1,Z\n2,Total\n3,Z\n", "1,Z\n2,Total\n3,Total"])
def test_other_rows_that_say_total_are_data(reread, monkeypatch, rows, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    found = reread("x,brand\n" + rows, training="x,brand,label\n1,Z,a\n2,Z,b\n")
    assert [x for x, _ in found] == [1, 2, 3]


def test_a_category_or_class_named_total_is_data(read, reread, write):
    training = "x,brand,label\n1,Total,a\n2,Z,b\n"
    assert reread("x,brand\n1,Z\n2,Total\n", training) == [(1, "Z"), (2, "Total")]
    recipe = read("x,label\n1,sum\n2,product\n").data.X.schema
    path = write("x,label\n1,product\n2,sum\n", "new")
    assert len(read_labelled_file(path, recipe, ReadOptions(), ["product", "sum"])) == 2


def test_serial_numbers_in_a_date_column_are_named(reread):
    with pytest.raises(ValueError, match=r"'45352' in row 2.*serial numbers"):
        reread("mass,code,day\n1,Z,45352\n2,Z,45383.25\n")


def test_labels_take_the_spelling_of_training(read, write):
    path = write("mass,code,day,Label\n1,Z,,A\n1,Z,,\n1,Z,,new\n", "new")
    data = read_labelled_file(path, read(TRAINING).data.X.schema, ReadOptions(), ["a", "b"])
    assert data.labels.tolist() == ["a", "new"]


def test_libsvm_rows_get_the_width_of_training(read, write):
    recipe = read("1 1:1 3:1\n2 2:1\n", Roles()).data.X.schema
    for content, expected in [("0 1:5\n", [5, 0, 0]), ("0 0:9 3:4 8:1\n", [0, 0, 4])]:
        [(X, _)] = feature_blocks(write(content, "new"), recipe, ReadOptions(), [])
        assert X.matrix.toarray().tolist() == [expected]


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
