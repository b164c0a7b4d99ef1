"""A fitted model shares no memory with what the caller passed."""

import pickle
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust import memory_budget

POINTS = np.random.default_rng(0).normal(size=(40, 3)) + np.repeat([[0], [6]], 20, axis=0)
FORMS = {
    "dense": lambda: POINTS.copy(),
    "frame": lambda: pd.DataFrame(POINTS.copy(), columns=list("abc")),
    "sparse": lambda: csr_array(POINTS),
    "distances": lambda: cdist(POINTS, POINTS),
}


def centres():
    return POINTS[[0, -1]]


def cases():
    """Return new (class name, parameters, form of X) for each case."""
    given = {"means_init": centres(), "weights_init": np.full(2, 0.5), "max_iter": 0}
    given |= {"precisions_init": np.ones(2), "covariance_type": "spherical"}
    found = [("GaussianMixture", {"n_components": 2, **given}, "dense")]
    for form in ("dense", "frame", "sparse"):
        found += [(name, {}, form) for name in ("GDBSCAN", "STDBSCAN")]
        for name in ("KMeans", "MiniBatchKMeans"):
            found.append((name, {"n_clusters": 2, "init": centres(), "max_iter": 1}, form))
    for name in ("DBSCAN", "AgglomerativeClustering", "DIANA"):
        plain = {"DBSCAN": {"eps": 1e3}, "AgglomerativeClustering": {"linkage": "average"}}
        plain = plain.get(name, {})
        found += [(name, plain, form) for form in ("dense", "frame", "sparse")]
        found.append((name, plain | {"metric": "precomputed"}, "distances"))
        for metric, key, value in (
            ("minkowski", "w", np.ones(3)),
            ("seuclidean", "V", [1.0, 2.0, 3.0]),
            ("mahalanobis", "VI", np.eye(3)),
            ("mahalanobis", "V", np.eye(3)),
        ):
            found.append((name, plain | {"metric": metric, "metric_params": {key: value}}, "dense"))
    if find_spec("torch"):
        small = {"n_clusters": 2, "hidden_layer_sizes": (4,), "pretrain_steps": 2, "max_iter": 0}
        found.append(("DEC", small, "dense"))
    return found


def overwrite(value):
    if isinstance(value, dict):
        for item in value.values():
            overwrite(item)
    elif isinstance(value, pd.DataFrame):
        value.iloc[:, :] = 3.0
    elif isinstance(value, csr_array):
        value.data[:], value.indices[:], value.indptr[:] = 3, 0, 0
    elif isinstance(value, list):
        value.reverse()
    elif hasattr(value, "fill"):
        value.fill(3)


def learned(model):
    """Return all but the parameters, which scikit-learn's rules keep as they were passed."""
    state = model.__getstate__()
    return pickle.dumps({key: state[key] for key in sorted(state.keys() - model.get_params())})


@pytest.mark.parametrize(
    "number", range(len(cases())), ids=[f"{name}-{form}" for name, _, form in cases()]
)
def test_no_model_follows_the_callers_arrays(device, backend, number):
    name, parameters, form = cases()[number]
    on_host = name == "DEC" or parameters.get("metric") in ("seuclidean", "mahalanobis")
    X = FORMS[form]()
    X = backend.asarray(X) if isinstance(X, np.ndarray) and not on_host else X
    extras = (
        {}
        if name in ("AgglomerativeClustering", "DIANA", "DEC")
        else {"sample_weight": np.ones(40)}
    )
    if name == "STDBSCAN":
        extras["times"] = np.arange(40.0)
    model = getattr(gpuclust, name)(**parameters, device="cpu" if on_host else device)
    before = learned(model.fit(X, **extras))
    overwrite({"X": X, **parameters, **extras})
    assert learned(model) == before


def test_streamed_core_rows_are_a_copy():
    X = np.random.default_rng(0).random((2000, 3))
    with memory_budget(100_000):
        model = gpuclust.DBSCAN(0.2, min_samples=1, device="cpu").fit(X)
    assert len(model.components_) == len(X) and not np.shares_memory(model.components_, X)
