"""What training makes of each column."""

import datetime as dt

import pytest

from polymargin.tables.options import Roles


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1e3", "+2", ".5", " 7 "], [1000, 2, 0.5, 7]),
        (["1,234.5", "12,34,567", "1 234", "1'234"], [1234.5, 1234567, 1234, 1234]),
        (["1.234,5", "0,25", "1\N{NO-BREAK SPACE}234,5"], [1234.5, 0.25, 1234.5]),
        (["€5", "-$3.50", "(2.50)", "\N{MINUS SIGN}4", "6-"], [5, -3.5, -2.5, -4, -6]),
        (["7%", "12.3 %"], [0.07, 0.123]),
        (["1", "NA", "n/a", "?", "-", "NaN", "None", "#DIV/0!", ""], [1] + [None] * 8),
        (["TRUE", "false", "NA"], [1, 0, None]),
        (["1700000000123", "1700000000124"], [1700000000123, 1700000000124]),
    ],
)
def test_numbers(read_column, cells, numbers):
    assert read_column(cells) == numbers


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/24",
        "31.1.2024",
        "31-Jan-24",
        "January 31, 2024",
    ],
)
def test_dates(read_column, cell):
    assert read_column([cell, "NA"]) == [dt.datetime(2024, 1, 31), None]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T14:05:00.000Z",
        "2024-01-31 15:05:00+01:00",
        "1/31/2024 2:05 PM",
        "31.01.2024 14:05",
    ],
)
def test_moments(read_column, cell):
    assert read_column([cell, ""]) == [dt.datetime(2024, 1, 31, 14, 5), None]


def test_an_ambiguous_date_needs_its_order(read_column):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(ValueError, match=r"'01/02/2024' in row 3 .* --date-order dmy"):
        read_column(cells)
    assert read_column(cells, date_order="dmy")[1] == dt.datetime(2024, 2, 1)
    assert read_column(cells, date_order="mdy")[1] == dt.datetime(2024, 1, 2)


def test_an_ambiguous_number_needs_its_decimal_mark(read_column):
    cells = ["1.250", "3"]
    with pytest.raises(ValueError, match=r"'1.250' in row 2 .* --decimal comma"):
        read_column(cells, ";")
    assert read_column(cells, ";", decimal="comma") == [1250, 3]
    assert read_column(cells, ";", decimal="point") == read_column(cells, ",") == [1.25, 3]


@pytest.mark.parametrize("bad", ["12kg", "1.2.3", "inf", "1,5", "2024-01-31"])
@pytest.mark.parametrize("position", [3, 250])  # within and beyond the rows that are sampled
def test_a_bad_cell_among_numbers_is_named(read_column, bad, position):
    cells = [str(row % 7 + 0.5) for row in range(300)]
    cells[position] = bad
    with pytest.raises(
        ValueError, match=f"column 'x' should hold numbers.*'{bad}' in row {position + 2}"
    ):
        read_column(cells)
    assert read_column(cells, missing=(bad,))[position] is None
    assert read_column(cells, roles=Roles("label", categories=["x"])) == cells


def test_an_impossible_date_is_named(read_column):
    with pytest.raises(ValueError, match=r"should hold dates.*'2024-02-30' in row 3"):
        read_column(["2024-01-31", "2024-02-30", "2024-03-01"])


def test_many_measurements_among_more_words_are_not_categories(read_column):
    with pytest.raises(ValueError, match="'pending' in row 2"):
        read_column(["pending"] * 60 + [row / 4 for row in range(40)])


def test_numbers_with_units_are_not_categories(read_column):
    with pytest.raises(ValueError, match=r"numbers with units: '0.0 kg' in row 2"):
        read_column([f"{row % 30 / 2} kg" for row in range(90)])


@pytest.mark.parametrize(
    "cells", [["2", "3", "4", "5more"] * 10, ["none", "some"], ["+", "-"], ["1.2.10", "1.3.10"]]
)
def test_categories(read_column, cells):
    assert read_column(cells) == cells


def test_a_number_can_mean_missing(read_column):
    assert read_column([3, -999.0, 4], missing=("-999",)) == [3, None, 4]


def test_merged_spellings_are_reported(read_column, caplog):
    cells = ["Red", "RED", "Red", " red.", "blue"]
    assert read_column(cells) == ["Red"] * 4 + ["blue"]
    assert "'RED' as 'Red', 'red.' as 'Red'" in caplog.text
    assert read_column(cells, keep_case=True)[:2] == ["Red", "RED"]


def test_identifiers_and_empty_columns_are_left_out(read):
    rows = (f"{i},{i},{i * 37 % 101},u{i},,{i * 37 % 101},{i % 3},{i % 2}\n" for i in range(30))
    content = ",row,customerId,name,void,price,shop_id,label\n" + "".join(rows)
    file = read(content)
    assert file.data.X.columns == ["price", "shop_id"]
    assert list(file.left_out) == ["column 1", "row", "customerId", "name", "void"]
    chosen = read(content, Roles("label", ignore=["Price"], numbers=["row"], categories=["name"]))
    assert chosen.data.X.columns == ["row", "name", "shop_id"]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["10", "2", "-1"], [10, 2, -1]),
        (["007", "7", "NA", "None"], ["007", "7", "NA", "None"]),
        (["Cat", "cat ", "Cat", "dog"], ["Cat", "Cat", "Cat", "dog"]),
        (["0.5", "1.5"], ["0.5", "1.5"]),
    ],
)
def test_labels(read, cells, labels):
    assert (
        read("x,label\n" + "".join(f"1,{cell}\n" for cell in cells)).data.labels.tolist() == labels
    )


def test_rows_without_a_label_are_counted(read, caplog):
    data = read("x,label\n1,a\n2,\n3, \n4,b\n5,?\n", missing=("?",)).data
    assert data.X["x"].to_list() == [1, 4]
    assert "3 rows without a label (row 3, 4, 6)" in caplog.text


def test_a_continuous_target_is_refused(read):
    with pytest.raises(ValueError, match="continuous"):
        read("x,label\n" + "".join(f"1,{row / 7}\n" for row in range(50)))


def test_rows_of_weight_zero_leave_no_trace(read):
    data = read("x,w,label\n1,2,a\nbad,0,c\n3,0.5,b\n", Roles("label", weight="w")).data
    assert (data.X.rows(), data.weights.tolist(), data.classes) == (
        [(1,), (3,)],
        [2, 0.5],
        ["a", "b"],
    )


@pytest.mark.parametrize("weight", ["-1", "", "heavy", "inf"])
def test_a_bad_weight_is_named(read, weight):
    with pytest.raises(ValueError, match=r"column 'w' must hold weights.* in row 3"):
        read(f"x,w,label\n1,2,a\n2,{weight},b\n", Roles("label", weight="w"))


def test_a_column_has_one_role(read):
    with pytest.raises(ValueError, match="two roles"):
        read("x,label\n1,a\n2,b\n", Roles("label", ignore=["label"]))
