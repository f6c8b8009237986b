"""`predict` with its decisions and notes, and `audit`."""

import csv
import datetime as dt
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import polymargin as pm

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"
LABELS = np.array(["plain", "a|b", 'say "c"'])


def orders(n_rows, seed):
    """Noisy rows, with gaps, a heavy tail, dates, few levels and very many."""
    rng = np.random.default_rng(seed)
    size, shop = rng.normal(size=n_rows), rng.integers(3, size=n_rows)
    logits = np.outer(size, [-3, 0, 3]) + 2 * np.eye(3)[shop]
    return pl.DataFrame(
        {
            "size": size,
            "price": np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(0, 2, n_rows)),
            "shop": np.array(["east", "north", "west"])[shop],
            "buyer": [f"b{number}" for number in rng.zipf(1.3, n_rows)],
            "day": np.datetime64("2020-01-01") + rng.integers(366, size=n_rows),
            "label": LABELS[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)],
        }
    ).fill_nan(None)


@pytest.fixture
def predict(run):
    orders(3000, 0).write_csv("orders.csv")
    run("train orders.csv --target label --learner linear -o orders")

    def predict(rows, flags=""):
        rows.write_csv("new.csv")
        return run(f"predict orders new.csv {flags}")

    return predict


def test_decisions_keep_their_rates_and_agree_with_python(predict):
    rows = orders(4000, 1)
    result = predict(rows, "--top 2 --coverage 0.95 --max-error 0.1")
    table, model, X = result.table, pm.load("orders"), rows.drop("label")
    sets = list(csv.reader(table["set"].fill_null(""), delimiter="|"))
    covered = [label in each for label, each in zip(rows["label"], sets, strict=True)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)
    assert list(map(sorted, sets)) == [list(model.classes_[s]) for s in model.predict_set(X, 0.95)]
    assert [each[0] for each in sets] == table["prediction"].to_list()
    assert table["set_size"].to_list() == list(map(len, sets))
    assert (table.select("top_1", "top_2").to_numpy() == model.predict_top(X, 2)).all()
    assert (table["confident"].to_numpy() == model.is_confident(X, 0.1)).all()
    assert (table["prediction"] != rows["label"]).filter(table["confident"]).mean() < 0.115
    assert f"Confident of {table['confident'].mean():.1%}" in result.err
    assert "estimated from" in result.err


def test_empty_sets_and_files_and_too_few_rows(run, penguins):
    table = run("predict model penguins.csv --coverage 0.5").table
    assert (table["set"].is_null() == (table["set_size"] == 0)).all()
    assert 0.3 < table["set_size"].mean() < 0.7
    result = run("predict model penguins.csv --coverage 0.9999 --max-error 0.0001")
    assert result.err.count("too few to promise") == 2
    assert result.table.select("set_size", "confident").unique().rows() == [(3, False)]
    penguins.clear().write_csv("empty.csv")
    header = run("predict model empty.csv --top 9 --coverage 0.9 --max-error 0.1").out
    assert header == "prediction,confident,top_1,top_2,top_3,set,set_size\n"
    assert "such as 0.05" in run("predict model penguins.csv --coverage 90", code=2).err


def test_a_model_of_the_first_format_says_what_it_lacks(run):
    shutil.copy(FIXTURES / "v1-boost.pm", "old")
    shutil.copy(FIXTURES / "table.csv", "table.csv")
    assert "top_2" in run("predict old table.csv --top 2").table
    assert "train it again" in run("predict old table.csv --coverage 0.9", code=1).err


def test_files_like_the_training_one_get_no_note(predict):
    for seed, n_rows in enumerate([1, 1, 2, 3, 5, 10, 30, 100, 20_000], 1):
        assert not predict(orders(n_rows, seed)).err
    assert not predict(
        pl.concat([orders(2000, 1), orders(1, 2).with_columns(shop=pl.lit("x"))])
    ).err


def test_moved_columns_are_noted_with_their_share_of_the_whole_file(predict):
    is_late = pl.int_range(pl.len()) >= 150_000
    moved = orders(200_000, 1).with_columns(
        size=pl.when(is_late).then(pl.col("size") + 100).otherwise(0),
        price=pl.when(pl.int_range(pl.len()) % 2 == 0).then(1),
        shop=pl.when(is_late).then(pl.lit("south")).otherwise("shop"),
        buyer="new " + pl.col("buyer"),
        day=dt.date(2031, 1, 1),
    )
    notes = predict(moved).err
    assert "'size' has moved: 25% of rows lie outside -2." in notes
    assert "'price' has moved: 50% of rows are empty" in notes
    assert "'shop' has moved: 25% of rows have values that training did not see: 'south'." in notes
    assert "'buyer' has moved: 100% of rows have values" in notes
    assert "'day' has moved: 100% of rows lie outside 2020-01-0" in notes
    assert "'size' has moved: 100%" in predict(moved.tail(8)).err
    assert "did not see: 'south'." in predict(moved.tail(1)).err


def test_a_column_stuck_at_one_value_is_noted(predict):
    notes = predict(orders(400, 1).with_columns(size=0, shop=pl.lit("east"))).err
    assert "'size' has moved: 100% of rows have the one value 0." in notes
    assert "'shop' has moved: 100% of rows have the one value 'east'." in notes


def test_audit_names_the_rows_whose_labels_were_changed(run, penguins):
    changed = {5: "Gentoo", 200: "Adelie", 320: "Gentoo"}
    species = penguins["species"].clone().scatter(list(changed), list(changed.values()))
    penguins.with_columns(species).with_row_index("id").write_csv("typos.csv")
    result = run("audit typos.csv --target species --ignore id --keep id")
    assert sorted(result.table.drop("doubt").rows()[:3]) == [
        (at, at + 2, label, penguins["species"][at]) for at, label in changed.items()
    ]
    assert len(result.table) <= 5
    assert len(run("audit penguins.csv --target species").table) <= 1
    assert len(run("audit penguins.csv --target species --learner linear --top 7").table) == 7


def test_explain_gives_cells_dates_and_words_as_people_write_them(run):
    rng = np.random.default_rng(0)
    days = np.datetime64("2021-03-01") + rng.integers(300, size=900)
    topic, size = rng.choice(["refund", "hello", "thanks"], 900), rng.integers(100, size=900)
    chatter = rng.choice(["please", "my", "order", "today", "the", "shop", "again"], (900, 5))
    reasons = [topic == "refund", ~np.is_busday(days), size > 60]
    rows = pl.DataFrame(
        {
            "message": [" ".join([*words, key]) for words, key in zip(chatter, topic, strict=True)],
            "sent": days,
            "size": size,
            "label": np.select(reasons, ["billing", "weekend", "large"], "other"),
        }
    )
    rows.write_csv("tickets.csv")
    run("train tickets.csv --target label --text message --no-holdout -o tickets")
    table = run("explain tickets tickets.csv --top 2 --keep sent --keep size").table
    assert (table["prediction"] == run("predict tickets tickets.csv").table["prediction"]).all()
    assert (table["effect_1"] >= table["effect_2"]).all()
    expected = {
        "billing": pl.lit("message: refund"),
        "weekend": pl.col("sent").str.to_date().dt.strftime("sent = %A %Y-%m-%d"),
        "large": pl.format("size = {}", "size"),
    }
    for label, start in expected.items():
        alike = table.filter(prediction=label).select(pl.col("reason_1").str.starts_with(start))
        assert alike.to_series().mean() > 0.9, label


def test_explain_takes_an_empty_file_and_models_without_names(run, penguins):
    penguins.clear().write_csv("empty.csv")
    assert run("explain model empty.csv --top 1").out == "prediction,reason_1,effect_1\n"
    Path("rows.svm").write_text("1 1:2\n2 2:3\n" * 20)
    run("train rows.svm --learner linear -o sparse")
    assert run("explain sparse rows.svm").table["reason_1"].str.starts_with("index ").all()


def test_explain_says_when_only_the_base_score_speaks_for_a_class(run):
    Path("rows.csv").write_text("x,label\n" + "0,a\n" * 40 + "1,a\n1,a\n1,a\n1,b\n" * 10)
    run("train rows.csv --target label --learner linear -o usual")
    assert "usual answer" in run("explain usual rows.csv").table["reason_1"][-1]


def test_a_report_leaves_out_cells_that_are_no_text(run):
    y = np.arange(200) % 2
    waits = pl.Series(1000 * (y + np.arange(200) % 3)).cast(pl.Duration("ms"))
    pl.DataFrame({"wait": waits, "label": y}).write_parquet("waits.parquet")
    run("train waits.parquet --target label --learner linear -o waits")
    run("evaluate waits waits.parquet --report report.html")
    assert '<td class="text">wait<td>100.0%' in Path("report.html").read_text("utf-8")
