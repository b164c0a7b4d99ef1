import gzip
import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from gpuclust.files.formats import read_table, write_labels


def written(source, target):
    write_labels(target, read_table(source), np.array([0, -1]))
    content = target.read_bytes()
    lines = (gzip.decompress(content) if target.suffix == ".gz" else content).splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


@pytest.mark.parametrize("name", ["it's.jsonl", "out.NDJSON", "out.jsonl.gz"])
def test_numbers_are_numbers_and_text_stays_text(tmp_path, name):
    (tmp_path / "in.csv").write_text('x,"a ""b""",zip\n1.5,"é\n""",007\n2,,010\n', "utf-8")
    assert written(tmp_path / "in.csv", tmp_path / name) == [
        {"x": 1.5, 'a "b"': 'é\n"', "zip": "007", "cluster": 0},
        {"x": 2, 'a "b"': None, "zip": "010", "cluster": -1},
    ]
    assert len(read_table(tmp_path / name)) == 2


def test_nested_values_come_back(tmp_path):
    rows = [{"x": 1, "v": [0.5, 2], "o": {"a": "b"}}, {"x": 2, "v": [1, 3], "o": {"a": None}}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    expected = [rows[0] | {"cluster": 0}, rows[1] | {"cluster": -1}]
    assert written(tmp_path / "in.jsonl", tmp_path / "out.jsonl") == expected


def test_what_json_cannot_hold_is_null(tmp_path):
    table = pa.table({"x": [np.nan, 1], "v": [[np.inf, 1], [2, 3]]})
    parquet.write_table(table, tmp_path / "in.parquet")
    first = written(tmp_path / "in.parquet", tmp_path / "out.jsonl")[0]
    assert first == {"x": None, "v": [None, 1], "cluster": 0}
