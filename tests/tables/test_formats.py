"""However a table was saved, it gives the same rows."""

import csv
import datetime as dt
import gzip
import io

import polars as pl
import pytest
import xlsxwriter

from polymargin.tables import text
from polymargin.tables.options import Roles

HEADER = ["size", "mass", "town", "day", "label"]
ROWS = [
    [1.5, 1200, "Zürich", dt.datetime(2024, 1, 31), "NA"],
    [None, 950, "Graz, St. Peter", dt.datetime(2024, 2, 1), "007"],
    [0.1234567890123, 13400, None, None, "None"],
    [2.125, 7, "Zürich", dt.datetime(2023, 12, 5), "NA"],
]
CLEAN = """size,mass,town,day,label
1.5,1200,Zürich,2024-01-31,NA
,950,"Graz, St. Peter",2024-02-01,007
0.1234567890123,13400,,,None
2.125,7,Zürich,2023-12-05,NA
"""
GERMAN = """size;mass;town;day;label
1,5;1.200;Zürich;31.01.2024;NA
-;950;Graz, St. Peter;01.02.2024;007
0,1234567890123;13.400;;;None
2,125;7;Zürich;05.12.2023;NA
"""
AMERICAN = """size,mass,town,day,label
1.5,"$1,200",Zürich,1/31/2024,NA
#N/A,$950,"Graz, St. Peter",2/1/2024,007
0.1234567890123,"$13,400",NULL,?,None
2.125,$7,Zürich,12/5/2023,NA
"""


def rewritten(**dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(csv.reader(io.StringIO(CLEAN)))
    return output.getvalue()


def workbook(sheets, hidden=()):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            (sheet.hide if name in hidden else sheet.activate)()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return output.getvalue()


def parquet():
    output = io.BytesIO()
    pl.DataFrame(ROWS, HEADER, orient="row").cast({"day": pl.Date}).write_parquet(output)
    return output.getvalue()


VARIANTS = {
    "clean": CLEAN,
    "german": GERMAN,
    "american": AMERICAN,
    "tabs": rewritten(delimiter="\t"),
    "bars": rewritten(delimiter="|"),
    "all quoted": rewritten(quoting=csv.QUOTE_ALL),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": rewritten(delimiter="\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": GERMAN.encode("cp1252"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Field notes, 2024\n\n" + CLEAN,
    "padded title": "label;;;;\n;;;;\n" + GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("007\n", "007\n\n  \n,,,,\n") + ",,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": CLEAN.replace("NA\n", "NA,\n"),
    "trailing separator in the header": CLEAN.replace("label", "label,"),
    "stray spaces": CLEAN.replace(",", " , ").replace("Graz ,  ", "Graz, "),
    "letter case": CLEAN.replace("label", "LABEL").replace("7,Zürich", "7,zürich"),
    "totals": CLEAN + "3.7,15557,Total,,\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": parquet(),
    "gzipped parquet": gzip.compress(parquet()),
    "xlsx": workbook({"data": [HEADER, *ROWS]}),
    "xlsx with notes": workbook({"notes": [["Hi"]], "data": [["Title"], [], HEADER, [], *ROWS]}),
    "xlsx with a hidden draft": workbook({"old": [HEADER], "data": [HEADER, *ROWS]}, ["old"]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_gives_the_clean_rows(read, name):
    file = read(VARIANTS[name])
    assert file.data.X.columns == HEADER[:-1]
    assert file.data.X.rows() == [tuple(row[:-1]) for row in ROWS]
    assert file.data.labels.tolist() == [row[-1] for row in ROWS]
    assert file.left_out == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("block_bytes", [31, 64, 200])
def test_blocks_do_not_change_the_rows(read, monkeypatch, encoding, block_bytes):
    notes = ["plain"] * 20 + ['two\n"lines"', "€5", "é"] * 10
    output = io.StringIO()
    csv.writer(output).writerows(
        [["n", "note", "label"], *([i * i, n, i % 2] for i, n in enumerate(notes))]
    )
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    data = read(output.getvalue().encode(encoding)).data
    assert data.X.rows() == [(i * i, note) for i, note in enumerate(notes)]
    assert data.rows.tolist() == list(range(2, len(notes) + 2))


def test_the_index_that_pandas_saves_in_parquet_is_left_out(read):
    output = io.BytesIO()
    columns = {"x": [1.5, 2.5, 0.5], "label": ["a", "b", "a"], "__index_level_0__": [7, 2, 4]}
    pl.DataFrame(columns).write_parquet(output)
    assert read(output.getvalue()).data.X.columns == ["x"]


def test_utf8_is_never_taken_for_windows_1252(read):
    assert read("x,label\n1,€5\n2,b\n").data.classes == ["b", "€5"]


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_decimal_mark_applies_only_to_the_text_of_a_workbook(read, decimal):
    rows = [["x", "y", "label"], [1.125, "2,5", "a"], [], [2.375, 1.125, "b"], [3, "1.125", "a"]]
    X = read(workbook({"data": rows}), decimal=decimal).data.X
    assert X.rows() == [(1.125, 2.5), (2.375, 1.125), (3, 1125)]


def test_the_numbers_of_a_workbook_say_nothing_about_its_text(read):
    with pytest.raises(ValueError, match="'1,250' in row 2 can be read in two ways"):
        read(workbook({"data": [["x", "y", "label"], [0.5, "1,250", "a"], [1.5, 3, "b"]]}))


def test_a_quote_inside_a_cell_is_a_character(read):
    X = read('x,pipe,label\n1,5" wide,a\n2,6" wide,b\n4,7" wide,a\n').data.X
    assert X["pipe"].to_list() == ['5" wide', '6" wide', '7" wide']


def test_rows_are_numbered_as_in_a_spreadsheet(read):
    with pytest.raises(ValueError, match="'oops' in row 6"):
        read("Title\n\nx,y,label\n1,2,a\n\noops,3,b\n4,5,a\n")
    rows = [["Title"], [], ["x", "y", "label"], [1, 2, "a"], [], ["oops", 3, "b"], [4, 5, "a"]]
    with pytest.raises(ValueError, match="'oops' in row 6"):
        read(workbook({"data": rows}))


def test_a_file_without_header_has_numbered_columns(read):
    X = read("1,5,a\n2,7,b\n", Roles("3"), header_row=0).data.X
    assert (X.columns, X.rows()) == (["1", "2"], [(1, 5), (2, 7)])


def test_short_rows_can_be_padded(read):
    assert read("label,x\na,1\nb\n", pad_rows=True).data.X["x"].to_list() == [1, None]


def test_details_as_wide_as_the_table_are_no_header(read):
    assert read("Exported by,Kim\nx,label\n1,a\n2,b\n").data.X.rows() == [(1,), (2,)]


def test_an_endless_row_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_ROW_BYTES", 1000)
    with pytest.raises(ValueError, match="bytes in one row"):
        read("x" * 2000)


def test_a_named_encoding_is_used(read):
    assert read("x,label\n1,да\n2,нет\n".encode("cp1251"), encoding="cp1251").data.classes == [
        "да",
        "нет",
    ]


def test_odd_column_names_are_not_patterns(read):
    output = io.BytesIO()
    pl.DataFrame({"^a$": ["1", "x", "y"], "*": [3, 4, 4], "label": [0, 1, 1]}).write_parquet(output)
    assert read(output.getvalue()).data.X.rows() == [("1", 3), ("x", 4), ("y", 4)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,label\n", "has no rows"),
        ("x,lable\n1,a\n", "no column 'label'. Did you mean 'lable'"),
        ("x,x,label\n1,2,a\n3,4,b\n", r"several columns named 'x' \(columns 1, 2\)"),
        ("x,label\n1,a\n2,b,c\n", "row 3 has 3 cells, but the header has 2"),
        ('x,y,label\n1,"2,3",a\n\n4,b\n', "row 4 has 2 cells, but the header has 3.* --pad-rows"),
        ("label,x\na,1\nb,2\nSource: a survey\n", "row 4 has 1 cell,"),
        ("1.5,2,a\n2.5,3,b\n", "--header-row"),
        ('x,label\n1,a\n2,"b\n3,a\n', "row 3 has a quote"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (parquet()[:-20], "damaged or cut short"),
        (VARIANTS["xlsx"][:200], "not an Excel workbook"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\n", "not a table"),
        (b"x,label\n1,\x81\x8d\n", "--encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_stray_cell_far_away_is_refused(read):
    with pytest.raises(ValueError, match="up to XFD10002"):
        read(workbook({"data": [HEADER, *[[]] * 10_000, [None] * 16_383 + ["stray"]]}))


def test_a_wrong_sheet_gets_the_nearest(read):
    with pytest.raises(ValueError, match="Did you mean 'data'"):
        read(VARIANTS["xlsx with notes"], sheet="dat")


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_indices_start_at_zero_or_one(read, first):
    file = read(f"# two rows\n+1 {first}:2 {first + 2}:.5\n\n-1 {first + 1}:3 # end\n", Roles())
    assert file.data.X.matrix.toarray().tolist() == [[2, 0, 0.5], [0, 3, 0]]
    assert file.data.labels.tolist() == [1, -1]
    assert file.data.rows.tolist() == [2, 4]


@pytest.mark.parametrize("line", ["1 1:2E-3", "  1 1:2", "1 1:NaN", "1\tqid:4\t1:2"])
def test_libsvm_is_known_by_any_valid_first_line(read, line):
    assert read(f"{line}\n2 2:3\n", Roles()).data.X.shape == (2, 2)


def test_libsvm_faults_are_named(read):
    with pytest.raises(ValueError, match="has the index 0"):
        read("1 0:2\n2 1:3\n", Roles(), first_index=1)
    with pytest.raises(ValueError, match=r"row 3 .*'1 2:x'"):
        read("1 1:2\n2 1:3\n1 2:x\n2 2:1\n", Roles())
    with pytest.raises(ValueError, match="features; the limit is"):
        read("1 1:2\n2 2000000000:3\n", Roles())
