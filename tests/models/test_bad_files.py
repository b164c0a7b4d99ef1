import io
import json
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

import gpuclust
from gpuclust.models import ModelFileError, _archive
from tests.models.cases import NEW, SAVED

FOLDER = SAVED / "version-1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpuclust"


def rewrite(name, path, place, value):
    """Copy a saved file with one value of its document, or one array, replaced."""
    with zipfile.ZipFile(FOLDER / f"{name}.gpuclust") as source:
        entries = {entry: source.read(entry) for entry in source.namelist()}
    parent = document = json.loads(entries["model.json"])
    *steps, last = place.split(".")
    for step in steps:
        parent = parent[step]
    if callable(value):
        entry, changed = parent[last]["entry"], io.BytesIO()
        np.save(changed, value(np.load(io.BytesIO(entries[entry]))))
        entries[entry] = changed.getvalue()
    else:
        parent[last] = value
    with zipfile.ZipFile(path, "w") as target:
        for entry, content in (entries | {"model.json": json.dumps(document)}).items():
            target.writestr(entry, content)


def test_a_truncated_file_is_refused(path):
    whole = (FOLDER / "kmeans.gpuclust").read_bytes()
    for length in [*range(0, len(whole), 13), 2, len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match=r"model.gpuclust is damaged or incomplete"):
            gpuclust.load(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    whole = (FOLDER / "kmeans.gpuclust").read_bytes()
    expected = pickle.dumps(gpuclust.load(FOLDER / "kmeans.gpuclust"))
    for place in range(len(whole)):
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        try:
            model = gpuclust.load(path)
        except ModelFileError:
            continue
        assert pickle.dumps(model) == expected


def repack(path, method, changes=()):
    with zipfile.ZipFile(FOLDER / "kmeans.gpuclust") as source:
        entries = {entry: source.read(entry) for entry in source.namelist()}
    with zipfile.ZipFile(path, "w", method) as target:
        for entry, content in (entries | dict(changes)).items():
            target.writestr(entry, content)


@pytest.mark.parametrize("entry", ["model.json", "arrays/1.npy", "unused"])
def test_a_file_that_unpacks_to_too_much_is_refused_unread(entry, path):
    repack(path, zipfile.ZIP_DEFLATED, {entry: b" " * (65 << 20)})
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match=r"would unpack to 65 MiB.*limit.* is 64 MiB"):
            gpuclust.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_long_lists_of_format_1_load_if_they_fit_in_memory(path, monkeypatch):
    monkeypatch.setattr(_archive, "_UNPACKED_BYTES", 1 << 16)
    with zipfile.ZipFile(FOLDER / "kmeans.gpuclust") as source:
        document = json.loads(source.read("model.json"))

    def write(init, **header):
        document["estimator"]["parameters"]["init"] = init
        text = json.dumps(document | header, indent=1)
        repack(path, zipfile.ZIP_DEFLATED, {"model.json": text})

    for init, header in [([[]] * 90_000, {}), ([0] * 90_000, {"version": 2})]:
        write(init, **header)
        with pytest.raises(ModelFileError, match="would unpack"):
            gpuclust.load(path)
    write(np.eye(300).tolist())
    assert gpuclust.load(path).init == np.eye(300).tolist()
    monkeypatch.setattr(_archive.host_memory, "free_bytes", lambda: 1 << 20)
    with pytest.raises(ModelFileError, match="would unpack"):
        gpuclust.load(path)


def test_a_file_may_be_zipped_again_but_only_with_deflate(path):
    repack(path, zipfile.ZIP_DEFLATED)
    assert gpuclust.load(path).n_clusters == 3
    repack(path, zipfile.ZIP_BZIP2)
    with pytest.raises(ModelFileError, match="another method than deflate"):
        gpuclust.load(path)


def test_an_array_cannot_ask_for_more_than_it_holds(path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (1 << 40, 3)}
    np.lib.format.write_array_header_1_0(header, claim)
    repack(path, zipfile.ZIP_STORED, {"arrays/1.npy": header.getvalue()})
    with pytest.raises(ModelFileError, match="shorter than its header says"):
        gpuclust.load(path)


def test_save_never_writes_a_file_past_the_limit(path, monkeypatch):
    monkeypatch.setattr(_archive, "_UNPACKED_BYTES", 10_000)
    model = gpuclust.load(FOLDER / "kmeans.gpuclust").set_params(init=[[0.0] * 3] * 20_000)
    gpuclust.save(model, path)
    assert gpuclust.load(path).init == model.init


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite("kmeans", path, "version", 99)
    with pytest.raises(ModelFileError, match=r"gpuclust 0.1.0 in format version 99.*Upgrade"):
        gpuclust.load(path)


def test_other_files_are_named_as_such(path):
    path.write_bytes(pickle.dumps(NEW))
    for other in (path, FOLDER / "kmeans.npz", FOLDER / "new.csv"):
        with pytest.raises(ModelFileError, match="is no gpuclust model"):
            gpuclust.load(other)
    with pytest.raises(FileNotFoundError):
        gpuclust.load(FOLDER / "absent")


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("kmeans", "estimator.kind", "sklearn.cluster.KMeans", "KMeans' is missing or unknown"),
        ("kmeans", "estimator.parameters.init", {"$type": "function"}, "'function' is missing or"),
        ("kmeans", "estimator.parameters.device", "cuda", "device is missing or unknown"),
        ("kmeans", "estimator.results.predict", 1, "predict"),
        ("kmeans", "estimator.results.centers", lambda a: a.astype(object), "allow_pickle"),
        ("kmeans", "estimator.results.centers", lambda a: a[:, :2], "centers has a length of 2"),
        ("kmeans", "estimator.results.centers", None, "centers is no array"),
        ("dbscan", "estimator.results.core_indices", lambda a: a + 45, "out of range"),
        ("dbscan-sparse", "estimator.results.core_rows.indices", lambda a: a + 3, "indices"),
        ("hdbscan", "estimator.results.edge_ends", np.zeros_like, "no spanning tree"),
        ("hdbscan", "estimator.results.node_parents", np.ones_like, "no tree"),
        ("minibatch-kmeans", "estimator.results.generator.position", 999, "out of range"),
        ("dec", "estimator.results.centers", lambda a: a[:, :1], "layers do not fit"),
        ("scaled", "preparation.more", 1, "more is missing or unknown"),
        ("tfidf-pca", "preparation.representation.embedder.kind", "kmeans", "'kmeans' is missing"),
        ("tfidf-pca", "preparation.representation.parameters.embed", "openai", "embed is missing"),
    ],
)
def test_a_file_outside_the_format_is_refused(name, place, value, message, path):
    rewrite(name, path, place, value)
    with pytest.raises(ModelFileError, match=f"is damaged.*{message}"):
        gpuclust.load(path)
