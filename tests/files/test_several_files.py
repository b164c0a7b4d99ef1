"""Several files, a pattern or a folder as one table."""

import json
import os
import stat
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import feather, parquet

from gpuclust.backend import host_memory
from gpuclust.files import blocks, shards
from gpuclust.files.formats import read_table, write_labels
from gpuclust.files.preparation import Preparation
from tests.files.points import points

FRAME = pd.DataFrame({"x": np.arange(12) * 1.5, "y": np.arange(12) ** 2, "name": [*"abcdefghijkl"]})
VECTORS = np.random.default_rng(0).random((12, 3), np.float32)


def save_stream(path, rows):
    with pa.ipc.new_stream(path, rows.schema) as writer:
        writer.write_table(rows, 2)


SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "arrow": lambda frame, path: save_stream(path, pa.table(frame.reset_index(drop=True))),
    "feather": lambda frame, path: feather.write_feather(frame.reset_index(drop=True), path),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/below").mkdir(parents=True)


def save_parts(ending, frame=FRAME):
    SAVERS[ending](frame[:5], f"data/a.{ending}")
    SAVERS[ending](frame.iloc[5:9, ::-1], f"data/b.{ending}")
    SAVERS[ending](frame[9:], f"data/below/a.{ending}")


@pytest.mark.parametrize("ending", SAVERS)
def test_files_are_one_table_in_the_order_of_their_names(ending):
    save_parts(ending)
    if ending != "jsonl":
        SAVERS[ending](FRAME[:0], f"data/c.{ending}")
    for junk in ("_SUCCESS", f".hidden.{ending}", "README.txt", "dataset_info.json"):
        Path("data", junk).write_text("junk")
    listed = ["data/below", f"data/b.{ending}", f"data/a.{ending}"]
    for source in (f"data/**/*.{ending}", listed, "data"):
        table = read_table(source)
        assert_array_equal(points(table).X, FRAME[["x", "y"]])
    assert table.locate(6, "x").startswith(f"{Path('data/b')}.{ending}, row 2")
    for name, read in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        write_labels(name, table, np.arange(12))
        assert read(name).equals(FRAME.assign(cluster=np.arange(12)))


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "arrow"])
def test_columns_that_disagree_are_named(ending):
    save_parts(ending)
    SAVERS[ending](FRAME.rename(columns={"y": "z"}), f"data/c.{ending}")
    SAVERS[ending](FRAME.drop(columns="name"), f"data/d.{ending}")
    with pytest.raises(
        ValueError, match=r"(?s)c\.\w+ .*without y and with z.*d\.\w+ .*without name"
    ):
        read_table("data")


def test_files_that_cannot_be_one_table_are_refused():
    with pytest.raises(ValueError, match="folder data has no file"):
        read_table("data")
    with pytest.raises(ValueError, match=r"(?s)no file a\*.csv.*no file b.csv"):
        read_table(["a*.csv", "b.csv"])
    Path("data/a.csv").write_text("x;y\n1.5;1.200\n")
    Path("data/b.csv").write_text("x;y\n1,5;1.200\n")
    with pytest.raises(
        ValueError, match=r"a.csv has decimal points, but .*b.csv has decimal commas"
    ):
        read_table("data")
    np.save("data/a.npy", VECTORS)
    np.save("data/b.npy", VECTORS[:, :2])
    with pytest.raises(ValueError, match="files of one format"):
        read_table("data")
    with pytest.raises(ValueError, match=r"b.npy has 2 columns, but .*a.npy has 3"):
        read_table("data/*.npy")


def test_each_file_may_number_its_own_rows():
    FRAME[:6].to_csv("data/a.csv")
    FRAME[6:].reset_index(drop=True).to_csv("data/b.csv")
    assert points(read_table("data")).used == ["x", "y"]


def test_a_data_set_of_hugging_face_is_read_without_its_caches():
    rows = pa.table({"text": FRAME["name"], "embedding": [*VECTORS]})
    names = [f"data-0000{i}-of-00002.arrow" for i in range(2)]
    for name, part in zip([*names, "cache-1f.arrow"], [rows[:7], rows[7:], rows], strict=True):
        save_stream(f"data/{name}", part)
    Path("data/state.json").write_text(
        json.dumps({"_data_files": [{"filename": n} for n in names]})
    )
    table = read_table("data")
    assert_array_equal(points(table).X, VECTORS, strict=True)
    write_labels("out.parquet", table, np.arange(12))
    assert parquet.read_table("out.parquet").drop_columns("cluster") == rows
    write_labels("out.csv", table, np.arange(12))
    written = [*map(json.loads, pd.read_csv("out.csv")["embedding"])]
    assert_array_equal(np.float32(written), VECTORS)
    Path("data", names[1]).write_bytes(Path("data", names[1]).read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"{names[1]} is damaged"):
        read_table("data")


@pytest.mark.parametrize("ending", ["parquet", "arrow"])
def test_a_missing_embedding_is_a_gap(ending):
    save_parts(ending, FRAME.assign(v=[*VECTORS[:6], None, *VECTORS[7:]]))
    with pytest.raises(ValueError, match=rf"b.{ending}, row 2, column 'v' is empty \(1 gap"):
        Preparation().fit(read_table("data"))
    assert_array_equal(
        Preparation(missing="skip").fit(read_table("data")).X, np.delete(VECTORS, 6, 0)
    )


@pytest.mark.parametrize("ending", ["npy", "parquet", "arrow"])
def test_shards_beyond_the_hosts_memory_are_never_held_whole(ending, monkeypatch):
    X = np.random.default_rng(0).random((16_000, 128), np.float32)
    for i, part in enumerate(np.split(X, 8)):
        rows = pa.table({"v": pa.FixedSizeListArray.from_arrays(part.ravel(), 128)})
        save = {
            "npy": np.save,
            "parquet": lambda p, t: parquet.write_table(t, p),
            "arrow": save_stream,
        }
        save[ending](f"data/{i}.{ending}", part if ending == "npy" else rows)
    monkeypatch.setattr(host_memory, "free_bytes", lambda: X.nbytes // 2)
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 2**14)
    monkeypatch.setattr(shards, "_BATCH_BYTES", 2**18)
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    table = read_table("data")
    found = table.numbers(table.choose({})[0])[0].values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - before < X.nbytes / 2
    assert_array_equal(found, X, strict=True)


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
def test_the_command_protects_every_input(cli):
    save_parts("csv")
    line = "cluster data/a.csv data/b*.csv data/below -a kmeans -k 2"
    assert "is the input" in cli(f"{line} -o data/below/a.csv").err
    Path("data/b.csv").chmod(0o600)
    fields = cli(f"{line} -o out.csv --save m").fields
    assert (fields["rows"], fields["files"][0]) == ("12", "3")
    assert {stat.S_IMODE(os.stat(name).st_mode) for name in ("out.csv", "m")} == {0o600}
