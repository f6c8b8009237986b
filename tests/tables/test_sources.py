"""The cells that a source yields, before anything decides what they mean."""

import csv
import datetime as dt
import gzip
import io
import json
import random
from decimal import Decimal
from types import SimpleNamespace

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from polymargin.tables import text
from polymargin.tables.libsvm import read_libsvm
from polymargin.tables.options import ReadOptions
from polymargin.tables.source import open_source


class SlowPipe(io.RawIOBase):
    """Gives one byte at a time."""

    def __init__(self, data):
        self.data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.data.readinto(memoryview(buffer)[:1])


@pytest.fixture
def columns(tmp_path, monkeypatch, caplog):
    """Read text or bytes as a list of cells for each column."""
    caplog.set_level("INFO", "polymargin")

    def columns(content, wanted=(), piped=False, block_bytes=text.BLOCK_BYTES):
        data, path = content.encode() if isinstance(content, str) else content, tmp_path / "data"
        path.write_bytes(data)
        monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
        monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BufferedReader(SlowPipe(data))))
        with open_source("-" if piped else str(path), ReadOptions()) as source:
            tables = list(source.tables(wanted, []))
        frame = pl.concat([table.frame for table in tables], how="vertical_relaxed")
        return dict(zip(tables[0].header, map(pl.Series.to_list, frame), strict=True))

    return columns


def as_csv(rows, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(rows)
    return output.getvalue()


def as_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_parquet(**arrays):
    output = io.BytesIO()
    pq.write_table(pa.table(arrays), output)
    return output.getvalue()


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("block_bytes", [8, 1000])
def test_the_headers_of_joined_files_are_skipped(columns, caplog, mark, block_bytes):
    joined = (mark + '"town","label"\nGraz,a\nBern,label\n') * 2
    read = columns(joined, ["label"], block_bytes=block_bytes)
    assert read == {"town": ["Graz", "Bern"] * 2, "label": ["a", "label"] * 2}
    assert "skipped 1 repeated header (row 4)" in caplog.text


def test_joined_files_must_agree_on_the_order_of_columns(columns):
    with pytest.raises(ValueError, match="again in row 3, with the columns in another order"):
        columns("town,kind,label\nGraz,u,a\nkind,town,label\nv,Bern,b\n")


@pytest.mark.parametrize("content", ["0;1\n0;1\n1;0\n5;7\n", "A,C\nA,C\nC,A\nA,A\n"])
def test_values_that_equal_the_names_are_data(columns, content):
    assert [len(cells) for cells in columns(content).values()] == [3, 3]


def test_plain_numbers_arrive_parsed(columns):
    read = columns("whole,bit,fraction\n5,0,0.5\n-120,1,1e3\n")
    assert read == {"whole": [5, -120], "bit": [0, 1], "fraction": [0.5, 1000]}


@pytest.mark.parametrize("block_bytes", [500, 10**6])
@pytest.mark.parametrize(
    "codes",
    [
        [*map(str, range(10000, 10300)), "01234"],
        [*map(str, range(300)), "007"],
        [*map(str, range(300)), str(2**53 + 1)],
        [*map(str, range(300)), "-" + "9" * 30],
    ],
    ids=lambda codes: codes[-1],
)
def test_whole_numbers_that_could_be_codes_keep_their_spelling(columns, codes, block_bytes):
    content = as_csv([["code", "x"], *([code, 0.5] for code in codes)])
    assert columns(content, block_bytes=block_bytes)["code"] == codes


def test_fractions_may_follow_whole_numbers(columns):
    values = [*range(300), 0.25]
    assert columns(as_csv([["x", "y"], *([x, "a"] for x in values)]))["x"] == values


@pytest.mark.parametrize("block_bytes", [300_000, 10**7])
def test_a_cell_can_hold_a_long_document(columns, block_bytes):
    documents = ['He said, "no" ,\n\tand left; twice | thrice.\n' * 30_000, "short", "a\nb" * 10**5]
    content = as_csv([["text", "label"], *zip(documents, "aba", strict=True)])
    read = columns(content, ["label"], block_bytes=block_bytes)
    assert read == {"text": documents, "label": list("aba")}


@pytest.mark.parametrize("seed", range(20))
def test_whatever_a_csv_writer_saves_comes_back(columns, seed):
    rng = random.Random(seed)
    pieces = ["a", "é", '"', ",", ";", "\t", "\n", " ", ', "', '" ,']
    rows = [["x" + "".join(rng.choices(pieces, k=4)) for _ in "ab"] for _ in range(40)]
    content = as_csv([["one", "two"], *rows], delimiter=rng.choice(",;\t"))
    read = columns(content, ["one", "two"], block_bytes=rng.choice([20, 100, 10**4]))
    assert list(map(list, zip(*read.values(), strict=True))) == rows


@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, where is my card?", "a;b|c\td", 'a 5" pipe'],
        [*["plain"] * 300, "late, with\ta tab; and | more"],
        ['"Stop", she said', '"One" or "two"', "plain"],
    ],
)
def test_each_line_of_a_single_column_is_one_cell(columns, lines):
    assert columns("\n".join(["text", *lines]), ["text"]) == {"text": lines}
    assert columns(as_csv(zip(["text", *lines])), ["text"]) == {"text": lines}


RECORDS = [
    {"n": 1, "x": 1, "mixed": 5, "vector": [1, 0.5], "ok": True, "id": 2**60 + 1},
    {"x": 2.5, "n": None, "mixed": "five", "tags": ["é", "b"], "ok": False},
    {"n": 3, "x": float("nan"), "mixed": True, "vector": [0, 2], "late": "007", "id": 2},
]


@pytest.mark.parametrize("block_bytes", [1, 1000])
def test_json_lines_keep_their_types(columns, block_bytes):
    assert columns(as_json_lines(RECORDS) + "\n", block_bytes=block_bytes) == {
        "n": [1, None, 3],
        "x": [1, 2.5, None],
        "mixed": ["5", "five", "true"],
        "vector": [[1, 0.5], None, [0, 2]],
        "ok": [True, False, None],
        "id": [str(2**60 + 1), None, "2"],
        "tags": [None, '["é", "b"]', None],
        "late": [None, None, "007"],
    }


@pytest.mark.parametrize(
    "line", ['{"x": 1', "[1, 2]", '{"x": ' * 10**5, '{"x": 1} {"x": 2}'], ids=len
)
def test_a_faulty_json_line_is_named(columns, line):
    with pytest.raises(ValueError, match="row 3 is not one whole JSON object"):
        columns(f'{{"x": 1}}\n\n{line}\n')


def test_a_json_array_is_not_taken_for_csv(columns):
    with pytest.raises(ValueError, match="each line of JSON Lines"):
        columns(json.dumps(RECORDS, indent=1))


@pytest.mark.parametrize("block_bytes", [1, 10**6])
def test_parquet_types_that_are_rare_in_polars(columns, block_bytes):
    moments = [dt.datetime(2024, 1, day, tzinfo=dt.UTC) for day in (1, 2)]
    content = as_parquet(
        long=pa.array([Decimal("-1e37"), None], pa.decimal256(76, 38)),
        when=pa.array(moments, pa.timestamp("us", "+05:30")),
        short=pa.array([Decimal("1.25"), None], pa.decimal256(20, 2)),
        vector=pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
    )
    assert columns(content, block_bytes=block_bytes) == {
        "long": [-1e37, None],
        "when": moments,
        "short": [1.25, None],
        "vector": [[1, 2], [3, 4]],
    }


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    [as_parquet(x=["é"]), "x\né".encode("utf-16"), "x\né".encode(), '{"x": "é"}'.encode()],
    ids=["parquet", "utf-16", "utf-8", "jsonl"],
)
def test_a_slow_pipe_is_read_like_a_file(columns, content, pack):
    assert columns(pack(content), piped=True) == {"x": ["é"]}


def test_libsvm_may_start_with_a_row_of_zeros_in_a_query(tmp_path):
    (tmp_path / "data").write_text("1 qid:1\n2 qid:1 1:5\n")
    with open_source(str(tmp_path / "data"), ReadOptions()) as source:
        assert source.format == "libsvm"
        [(X, _)] = read_libsvm(source)
    assert X.toarray().tolist() == [[0, 0], [0, 5]]
