"""A damaged file is read or refused with a ValueError. Set FUZZ_ROUNDS for a longer run."""

import gzip
import io
import os
import random

import polars as pl
import pytest

from polymargin.datasets.scoring import feature_blocks, read_labelled_file
from polymargin.datasets.training import read_training_file
from polymargin.tables import text
from polymargin.tables.options import ReadOptions, Roles

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
TABLE = (
    b"x,town,day,ok,label\n" + b'1.5,"a, b",2024-01-31,true,u\n,c,31/01/2024 10:00,false,v\n' * 3
)
PIECES = [
    *(bytes([byte]) for byte in b',;\t"\n\r\0 .:-%#\xff\xe9'),
    *(b"NA", b"1e999", b"nan", b"1.234", b"1,234", b"01/02/03", b"99999999999999999999", b"label"),
    *("\ufeff".encode(), "\N{ARABIC-INDIC DIGIT THREE}".encode(), b"Total", b'""', b"\n\n"),
]


def saved(method):
    output = io.BytesIO()
    getattr(pl.read_csv(TABLE), method)(output)
    return output.getvalue()


SEEDS = {
    "csv": TABLE,
    "semicolons": TABLE.replace(b",", b";").replace(b".", b","),
    "utf-16": TABLE.decode().encode("utf-16"),
    "gzip": gzip.compress(TABLE, mtime=0),
    "libsvm": b"1 1:0.5 3:2\n2 2:1\n1 1:4 # note\n" * 2,
    "parquet": saved("write_parquet"),
    "xlsx": saved("write_excel"),
}


def damaged(content, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        piece = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES), rng.choice(PIECES)])
        content = content[:start] + piece + content[start + rng.choice([0, 0, 1, 1, 5, 40]) :]
    return content


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files_are_read_or_refused(write, monkeypatch, name):
    options, roles = ReadOptions(), Roles("label")
    clean = read_training_file(write(SEEDS[name]), roles, options)
    schema = clean.data.X.schema

    def train(path):
        data = read_training_file(path, roles, options).data
        return data.X, len(data), data.X.schema

    def evaluate(path):
        data = read_labelled_file(path, schema, options, clean.data.classes)
        return data.X, len(data), schema

    def predict(path):
        X, table = list(feature_blocks(path, schema, options, []))[-1]
        return X, len(table), schema

    for seed in range(ROUNDS):
        rng = random.Random(seed)
        monkeypatch.setattr(text, "BLOCK_BYTES", rng.choice([80, 4000, 4000]))
        path = write(damaged(SEEDS[name], rng))
        try:
            X, n_rows, columns = rng.choice([train, evaluate, predict])(path)
        except ValueError as error:
            assert path in str(error) or "--" in str(error), seed  # noqa: PT017
        else:
            assert X.shape == (n_rows, columns.n_columns), seed
            assert X.matrix.shape == (n_rows, columns.n_features), seed
