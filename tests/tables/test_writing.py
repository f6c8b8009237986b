import errno
import gzip
from unittest import mock

import fastexcel
import polars as pl
import pytest

from polymargin.tables.writing import write_table

TEXT = ["=1+1", "@SUM(A1)", "-2+3", "-1", "+", "007", "https://example.org"]
BLOCKS = [pl.DataFrame({"=id": TEXT, "p": 0.25}), pl.DataFrame({"=id": ["last"], "p": 0.5})]
READERS = {
    "out.parquet": pl.read_parquet,
    "out.xlsx": lambda path: fastexcel.read_excel(path).load_sheet(0).to_polars(),
    "out.csv": pl.read_csv,
    "OUT.TSV.GZ": lambda path: pl.read_csv(gzip.decompress(path.read_bytes()), separator="\t"),
}


@pytest.mark.parametrize("name", READERS)
def test_each_format_holds_all_blocks(tmp_path, name):
    write_table(BLOCKS, tmp_path / name, verbatim=True)
    assert READERS[name](tmp_path / name).equals(pl.concat(BLOCKS))


@pytest.mark.parametrize("name", ["out.xls", "out.json", "out.parquet.gz", "out.csv.gz", "out"])
def test_csv_under_another_suffix_is_announced(tmp_path, caplog, name):
    caplog.set_level("INFO", "polymargin")
    write_table(BLOCKS, tmp_path / name, verbatim=True)
    assert ("Writing CSV" in caplog.text) == (name not in ("out.csv.gz", "out"))


def test_a_workbook_keeps_every_digit_of_an_identifier(tmp_path):
    write_table([pl.DataFrame({"id": [2**62 + 1]})], tmp_path / "out.xlsx", verbatim=False)
    assert READERS["out.xlsx"](tmp_path / "out.xlsx").item() == str(2**62 + 1)


def test_a_full_disk_under_a_workbook_raises_the_usual_error(tmp_path):
    full = OSError(errno.ENOSPC, "No space left on device")
    with (
        mock.patch("xlsxwriter.workbook.ZipFile", side_effect=full),
        pytest.raises(OSError, match="No space"),
    ):
        write_table(BLOCKS, tmp_path / "out.xlsx", verbatim=False)


def test_csv_holds_no_formulas(tmp_path):
    write_table(BLOCKS, tmp_path / "out.csv", verbatim=False)
    written = pl.read_csv(tmp_path / "out.csv")["'=id"].to_list()
    assert written == ["'=1+1", "'@SUM(A1)", "'-2+3", *TEXT[3:], "last"]


@pytest.mark.parametrize("name", READERS)
def test_a_failure_leaves_the_earlier_file(tmp_path, name):
    def failing():
        yield BLOCKS[0]
        raise ValueError("bad row")

    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match="bad row"):
        write_table(failing(), tmp_path / name, verbatim=False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_only_a_sign_before_a_plain_word_is_left_bare(tmp_path):
    words = ["+ve", "-ve", "-négatif"]
    formulas = ["+A1", "-SUM(A:A)", "+cmd|x!A", "-ve\n=1", "=ve", "@ve", "+a.b"]
    write_table([pl.DataFrame({"label": words + formulas})], tmp_path / "out.csv", verbatim=False)
    written = pl.read_csv(tmp_path / "out.csv")["label"].to_list()
    assert written == words + ["'" + formula for formula in formulas]
