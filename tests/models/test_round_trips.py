import dataclasses
import os
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import NotFittedError

import gpuclust
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.execution.fitted import FittedRows
from gpuclust.execution.job import running
from gpuclust.files.preparation import Preparation
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.metrics import Metric
from gpuclust.models import _estimators, _preparation
from tests.models.cases import ESTIMATORS, NEW, SAVED, SPARSE, X, answers


@pytest.fixture
def again(tmp_path):
    def again(model, **options):
        gpuclust.save(model, tmp_path / "model.gpuclust")
        return gpuclust.load(tmp_path / "model.gpuclust", **options)

    return again


def plain(value):
    """Return a value in a form that `assert_equal` can compare, with its dtypes."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [isinstance(value, list), *map(plain, value)]
    if isinstance(value, Metric | gpuclust.Within):
        return type(value), plain(vars(value))
    if isinstance(value, FittedRows):
        return plain((value.matrix, value.metric))
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if isinstance(value, SparseRows) or sparse.issparse(value):
        rows = to_host(value) if isinstance(value, SparseRows) else value
        return rows.nnz, plain(rows.toarray())
    if isinstance(value, timedelta):
        return np.timedelta64(value)
    return (value.dtype, value) if isinstance(value, np.ndarray) else value


DISTANCES = cdist(X, X)
WEIGHTED = {"metric": "minkowski", "metric_params": {"p": 3, "w": np.array([1, 0.3, 0])}}
MORE = {
    "no core rows": lambda: gpuclust.DBSCAN(1e-9).fit(X),
    "no sparse core rows": lambda: gpuclust.DBSCAN(1e-9).fit(SPARSE),
    "endless eps": lambda: gpuclust.DBSCAN(np.inf, metric="chebyshev").fit(X),
    "weighted metric": lambda: gpuclust.DBSCAN(np.float32(1.1), **WEIGHTED).fit(X),
    "stored zeros": lambda: gpuclust.DBSCAN(1, metric="precomputed").fit(
        sparse.csr_matrix((DISTANCES.ravel(), np.indices(DISTANCES.shape).reshape(2, -1)))
    ),
    "no clusters": lambda: gpuclust.HDBSCAN(40).fit(X.astype(np.int16)),
    "sparse rows": lambda: gpuclust.HDBSCAN(metric="cosine", alpha=1.5).fit(SPARSE),
    "distances": lambda: gpuclust.HDBSCAN(metric="precomputed").fit(DISTANCES),
    "changed after the fit": lambda: gpuclust.HDBSCAN().fit(X).set_params(metric="l1", alpha=2),
    "sparse layout": lambda: gpuclust.UMAP(metric="cosine", unique=True, n_epochs=2).fit(SPARSE),
    "a graph": lambda: gpuclust.Leiden(affinity="precomputed").fit(DISTANCES < 3),
    "sparse communities": lambda: gpuclust.Leiden(metric="cosine").fit(SPARSE),
    "links": lambda: gpuclust.SpectralClustering(3, affinity="nearest_neighbors").fit(X),
    "one row": lambda: gpuclust.AgglomerativeClustering(1).fit(X[:1]),
    "equal rows": lambda: gpuclust.DIANA(None).fit(np.ones((4, 2))),
    "part of a tree": lambda: gpuclust.DIANA(2).fit(X),
    "cut ordering": lambda: gpuclust.OPTICS(cluster_method="dbscan", eps=2).fit(X),
    "connectivity": lambda: gpuclust.AgglomerativeClustering(
        connectivity=sparse.csr_array(DISTANCES < 20)
    ).fit(X),
    "names": lambda: gpuclust.KMeans(2, random_state=np.random.RandomState(1)).fit(
        pd.DataFrame(X, columns=["$type", "größe", "c"])
    ),
    "a stream": lambda: gpuclust.MiniBatchKMeans(3, compute_labels=False).partial_fit(X),
    "no iterations": lambda: gpuclust.GaussianMixture(2, covariance_type="tied", max_iter=0).fit(X),
}


@pytest.mark.parametrize("name", [*ESTIMATORS, *MORE])
def test_every_attribute_comes_back(name, again):
    if name == "dec":
        pytest.importorskip("torch")
    model = (ESTIMATORS | MORE)[name]()
    loaded = again(model)
    assert type(loaded) is type(model)
    np.testing.assert_equal(plain(vars(loaded)), plain(vars(model)))


def test_every_estimator_and_parameter_has_a_place():
    public = [getattr(gpuclust, name) for name in gpuclust.__all__]
    public += [getattr(gpuclust.neighbors, name) for name in gpuclust.neighbors.__all__]
    schemas = [*_estimators.SCHEMAS.values()]
    assert {schema.cls for schema in schemas} == {cls for cls in public if hasattr(cls, "fit")}
    assert _estimators.SCHEMAS.keys() <= ESTIMATORS.keys()
    for group in ("EMBEDDERS", "REMOVERS", "REDUCTIONS", "REPRESENTATIONS"):
        schemas += getattr(_preparation, group).values()
    for schema in schemas:
        names = schema.cls().get_params().keys()
        assert {*schema.unstored.split(), *schema.former} <= names
        assert not {"device", "n_jobs", "memory", "cache"} & {*schema.parameters}
    stored = _preparation.preparation_record(Preparation())
    assert stored.keys() == {field.name for field in dataclasses.fields(Preparation)}


@pytest.mark.parametrize("name", ["KMeans", "DBSCAN", "HDBSCAN", "GaussianMixture"])
def test_a_fit_on_any_device_predicts_alike_on_the_cpu(name, device, again):
    model = getattr(gpuclust, name)(3, device=device)
    with running(device, 0) as job:
        model.fit(job.take(X))
    loaded = again(model, device="cpu")
    assert (loaded.device, loaded.device_) == ("cpu", model.device_)
    assert all(
        type(value) is np.ndarray for value in vars(loaded).values() if hasattr(value, "ndim")
    )
    assert_array_equal(loaded.predict(NEW), model.predict(NEW))


def test_a_loaded_hierarchy_selects_again(again):
    model = ESTIMATORS["hdbscan"]()
    ours, theirs = (m.reselect(cluster_selection_method="leaf") for m in (again(model), model))
    np.testing.assert_equal(answers(ours, NEW), answers(theirs, NEW))
    assert_array_equal(ours.single_linkage_tree_, theirs.single_linkage_tree_)


def test_a_stream_goes_on_where_it_was_saved(again):
    model = gpuclust.MiniBatchKMeans(9, reassignment_ratio=0.9, random_state=0).partial_fit(X)
    loaded = again(model)
    for _ in range(4):
        assert_array_equal(*(m.partial_fit(NEW).cluster_centers_ for m in (loaded, model)))


@pytest.mark.parametrize(
    ("span", "nanoseconds"),
    [
        (timedelta(hours=36), 36 * 3600 * 10**9),
        (pd.Timedelta(1001, "ns"), 1001),
        (np.timedelta64(3, "2s"), 6 * 10**9),
    ],
)
def test_durations_keep_their_length(span, nanoseconds, again):
    model = ESTIMATORS["stdbscan"]().set_params(eps_time=span)
    assert again(model).eps_time == np.timedelta64(nanoseconds, "ns")


def test_a_model_on_dask_is_saved_as_a_local_one(again):
    pytest.importorskip("distributed")
    import dask.array as da

    from benchmarks.scaling import local_cluster
    from gpuclust.dask import DBSCAN

    with local_cluster(1, processes=False, protocol="tcp"):
        loaded = again(DBSCAN(1.5, device="cpu").fit(da.from_array(X, chunks=(20, 3))))
    assert type(loaded) is gpuclust.DBSCAN
    assert_array_equal(loaded.predict(NEW), gpuclust.DBSCAN(1.5).fit(X).predict(NEW))


class Own(gpuclust.KMeans):
    pass


def spoiled():
    model = gpuclust.KMeans(3).fit(X)
    model.cluster_centers_ = model.cluster_centers_[:, :2]
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gpuclust.KMeans(2, init=lambda X, k, **_: X[:k]).fit(X), "init holds a f.*set_p"),
        (lambda: gpuclust.DBSCAN(metric=lambda u, v: 1).fit(X), "metric holds a f.*has a name"),
        (lambda: gpuclust.GDBSCAN([lambda a, b: cdist(a, b) < 1]).fit(X), "neighborhood .*Within"),
        (lambda: cluster.KMeans(2).fit(X), "sklearn.*gpuclust's own KMeans"),
        (lambda: Own(2).fit(X), "Own: a model file holds no code"),
        (spoiled, "centers has a length of 2 where 3"),
        (lambda: "model.gpuclust", "The model comes first"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(make, message, tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(ValueError, match=message):
        gpuclust.save(make(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize(
    ("name", "mode", "expected"),
    [
        *((name, None, 0o600) for name in ("dbscan", "hdbscan", "tfidf-tsne", "anchored")),
        ("kmeans", None, 0o644),
        ("tfidf-pca", None, 0o644),
        ("hdbscan", 0o666, 0o644),
        ("kmeans", 0o640, 0o640),
    ],
)
def test_a_model_that_holds_rows_is_private(name, mode, expected, tmp_path):
    (path := tmp_path / "model").touch()
    path.chmod(0o644)
    gpuclust.save(gpuclust.load(SAVED / "version-1" / f"{name}.gpuclust"), path, mode=mode)
    assert path.stat().st_mode & 0o777 == expected


def test_a_decimal_mode_is_refused(tmp_path):
    with pytest.raises(ValueError, match="mode must be octal"):
        gpuclust.save(ESTIMATORS["kmeans"](), tmp_path / "model", mode=644)


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(NotFittedError, match="KMeans"):
        gpuclust.save(gpuclust.KMeans(), tmp_path / "model")


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gpuclust.save(ESTIMATORS["kmeans"](), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
