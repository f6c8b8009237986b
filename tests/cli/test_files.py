"""Awkward files, from `train` to `predict` and back."""

import datetime as dt
import json
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq


def test_predictions_read_back_as_the_labels(run):
    labels = ["+ve", "-ve", "=A1", "-2+3"]
    pl.DataFrame({"x": [0, 1, 2, 3] * 20, "label": labels * 20}).write_csv("signs.csv")
    run("train signs.csv --target label -o signs --no-holdout")
    run("predict signs signs.csv --keep x -o out.csv")
    assert pl.read_csv("out.csv")["prediction"][:4].to_list() == ["+ve", "-ve", "'=A1", "'-2+3"]
    assert json.loads(run("evaluate signs out.csv --target prediction --json").out)["error"] == 0


def test_json_lines_with_embeddings_and_absent_keys(run):
    records = [
        {"vector": [k % 2 + k / 1000, 0.5, k % 3], "label": "ab"[k % 2]}
        | ({"n": k % 5} if k % 3 else {})
        for k in range(60)
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    run("train rows.jsonl --target label -o rows --no-holdout")
    assert run("predict rows rows.jsonl").table["prediction"].to_list() == list("ab" * 30)


def test_messages_are_predicted_from_a_file_of_one_column(run):
    texts = [f"Hello, my {word} number {k} is gone" for k in range(40) for word in ("card", "bag")]
    pl.DataFrame({"text": texts, "label": ["bank", "travel"] * 40}).write_csv("messages.csv")
    run("train messages.csv --target label -o messages --no-holdout")
    Path("new.txt").write_text('text\nOh, my bag is gone\n"Oh", my card is gone\n')
    assert run("predict messages new.txt").table["prediction"].to_list() == ["travel", "bank"]


def test_parquet_with_an_offset_from_utc(run):
    days = [dt.datetime(2024, 1, 1) + dt.timedelta(days) for days in range(60)]
    when, labels = pa.array(days, pa.timestamp("us", "+05:30")), ["early"] * 30 + ["late"] * 30
    pq.write_table(pa.table({"when": when, "label": labels}), "days.parquet")
    run("train days.parquet --target label -o days --no-holdout")
    assert run("predict days days.parquet --keep when").table["prediction"].to_list() == labels
