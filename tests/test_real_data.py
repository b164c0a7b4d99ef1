"""DBSCAN on real data, which the environment variable GPUCLUST_DATA points to."""

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from gpuclust import DBSCAN
from gpuclust.backend.cuda import discovery

MIN_SAMPLES = 10
PLACES, EARTHQUAKES = "geo/geonames_cities500.csv.gz", "geo/earthquakes_1965_2016.csv"
SHAPES = [
    f"shapes/{name}.csv"
    for name in (
        *("fcps_chainlink", "fcps_engytime", "fcps_hepta", "fcps_target", "other_hdbscan"),
        *("other_chameleon_t4_8k", "other_chameleon_t7_10k"),
        *("sipu_aggregation", "sipu_d31", "sipu_jain", "sipu_unbalance"),
    )
]
LIDAR, ROOM, SHUTTLE = NUMERIC = [
    f"numeric/{name}.csv.gz"
    for name in ("lidar_isprs_samp12_utm", "room_scan_3d", "shuttle_58k_9d")
]
EMBEDDINGS = [
    f"text/{name}.minilm.f16.npy"
    for name in ("huffpost_headlines_10k", "rt_reviews_5k", "authors_spooky_5k")
]


def load(folder, name):
    """Return the coordinates and their metric."""
    if name in EMBEDDINGS:
        # Values that float16 holds exactly would spare the float16 filter its rounding.
        X = np.load(folder / name)
        return (X + np.random.default_rng(0).normal(0, 1e-4, X.shape)).astype("f4"), "euclidean"
    table = pd.read_csv(folder / name, keep_default_na=False)
    if name in (PLACES, EARTHQUAKES):
        return np.radians(table[["lat", "lon"]].to_numpy()), "haversine"
    return table.filter(regex=r"^([xyz]|[xV]\d)$").to_numpy(), "euclidean"


def radii(X, metric):
    """Return eps just above the 30th, 60th and 90th percentile of a sample's k-distance."""
    search = NearestNeighbors(n_neighbors=MIN_SAMPLES, metric=metric).fit(X.astype(np.float64))
    distances = search.kneighbors(X[:: 1 + len(X) // 1000])[0][:, -1]
    return np.percentile(distances[distances > 0], [30, 60, 90]) * (1 + 1e-6)


def graph_within(X, eps):
    """Return a graph that puts the pairs within eps, by SciPy's tree, at half of that distance."""
    pairs = KDTree(X).query_pairs(eps, output_type="ndarray").T
    above = sparse.csr_array((np.ones(pairs.shape[1]), pairs), shape=(len(X), len(X)))
    return (above + above.T + sparse.eye_array(len(X))) * (eps / 2)


def assert_equals_scikit_learn(X, eps, metric, algorithm):
    ours = DBSCAN(eps, min_samples=MIN_SAMPLES, metric=metric, device="cpu").fit(X)
    if algorithm == "scipy":
        X, metric, algorithm = graph_within(X, eps), "precomputed", "auto"
    theirs = sklearn.cluster.DBSCAN(
        eps, min_samples=MIN_SAMPLES, metric=metric, algorithm=algorithm
    )
    assert_array_equal(ours.labels_, theirs.fit_predict(X.astype(np.float64)))
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    return ours.labels_


@pytest.mark.parametrize("name", [*SHAPES, *NUMERIC, EARTHQUAKES])
def test_labels_equal_scikit_learns(shared_data, name):
    X, metric = load(shared_data, name)
    fastest = {ROOM: "ball_tree", SHUTTLE: "scipy", EARTHQUAKES: "auto"}.get(name, "kd_tree")
    for eps in radii(X, metric):
        assert_equals_scikit_learn(X, eps, metric, fastest)


def test_places_form_958_clusters(shared_data):
    X, metric = load(shared_data, PLACES)
    labels = assert_equals_scikit_learn(X, 25 / 6371, metric, "ball_tree")
    assert labels.max() + 1 == 958


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_labels_of_embeddings_equal_scikit_learns(shared_data, name):
    """A tree takes minutes here. Products give its labels if no pair is within rounding of eps."""
    X, metric = load(shared_data, name)
    epsilons = radii(X, metric)
    search = NearestNeighbors(algorithm="brute").fit(X.astype(np.float64))
    graph = search.radius_neighbors_graph(radius=epsilons[-1] + 1e-6, mode="distance")
    for eps in epsilons:
        assert abs(graph.data - eps).min() > 1e-12
        theirs = sklearn.cluster.DBSCAN(eps, min_samples=MIN_SAMPLES, metric="precomputed")
        ours = DBSCAN(eps, min_samples=MIN_SAMPLES, device="cpu")
        assert_array_equal(ours.fit_predict(X), theirs.fit_predict(graph))


@pytest.mark.parametrize("name", [*SHAPES, *NUMERIC, PLACES, EARTHQUAKES, *EMBEDDINGS])
def test_cuda_equals_the_cpu_on_a_slice(shared_data, device, name):
    if device == "cpu":
        pytest.skip("compares a GPU with the CPU")
    X, metric = load(shared_data, name)
    X = X[:600]
    eps = radii(X, metric)[1]
    on_gpu, on_cpu = (
        DBSCAN(eps, min_samples=MIN_SAMPLES, metric=metric, device=where).fit(X)
        for where in (device, "cpu")
    )
    assert 0 < len(on_cpu.core_sample_indices_) < len(X)
    assert_array_equal(on_gpu.core_sample_indices_, on_cpu.core_sample_indices_)
    assert_array_equal(on_gpu.labels_, on_cpu.labels_)
    if name in EMBEDDINGS:
        backend = discovery.open_backend()
        assert backend.search.build_index(backend.asarray(X), 2).name == "product"
