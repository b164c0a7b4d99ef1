"""`gpuclust.dask` on a real cluster of two worker processes, which listen on loopback only."""

import os
import pickle
import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

pytest.importorskip("distributed")

import dask
import dask.array as da
import duckdb
import psutil

import gpuclust
from benchmarks.scaling import bytes_per_iteration, local_cluster
from gpuclust import metrics, progress
from gpuclust.dask import DBSCAN, GaussianMixture, KMeans, silhouette_score

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

UNEVEN = (0, 1, 350, 0, 49, 200, 0)
X, TRUTH = make_blobs(600, 2, centers=8, random_state=0)
X = X.astype(np.float32)
WEIGHTS = np.where(np.arange(600) < 200, 0, np.arange(600) % 3)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2, silence_logs=60, preload=["tests.compile_once"]) as client:
        yield client


@pytest.fixture
def client(cluster):
    """The cluster, with blocks so small that each worker has two."""
    cluster.wait_for_workers(2, timeout=120)
    with dask.config.set({"gpuclust.block-size": X.nbytes // 4}):
        yield cluster


def uneven(array):
    return da.from_array(array, chunks=(UNEVEN, *(width // 2 for width in array.shape[1:])))


def test_everything_listens_on_loopback(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [s for pid in pids for s in psutil.Process(pid).net_connections("inet")]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize(("metric", "weights"), [("euclidean", None), ("cosine", WEIGHTS)])
def test_kmeans_equals_one_machine(client, metric, weights):
    options = {"n_clusters": 8, "init": X[:8], "metric": metric, "device": "cpu"}
    expected = gpuclust.KMeans(**options).fit(X, sample_weight=weights)
    got = KMeans(**options).fit(uneven(X), sample_weight=weights)
    assert_array_equal(got.cluster_centers_, expected.cluster_centers_)
    assert got.labels_.chunks == (UNEVEN,)
    assert_array_equal(got.labels_.compute(), expected.labels_, strict=True)
    assert (got.n_iter_, got.device_) == (expected.n_iter_, "cpu")
    assert got.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)
    assert got.score(uneven(X), sample_weight=weights) == pytest.approx(-got.inertia_)
    assert_array_equal(got.predict(uneven(X)).compute(), expected.labels_, strict=True)
    assert_array_equal(got.transform(uneven(X)).compute(), expected.transform(X), strict=True)
    assert_array_equal(got.predict(X), expected.labels_)
    assert_array_equal(pickle.loads(pickle.dumps(got)).labels_, expected.labels_, strict=True)


@pytest.mark.parametrize("init", ["k-means++", "random", lambda X, k, random_state: X[:k]])
def test_a_seed_gives_one_start_however_the_rows_are_held(client, init):
    model = KMeans(8, init=init, n_init=2, max_iter=2, random_state=0)
    first = model.fit(uneven(X)).cluster_centers_
    everything = da.from_array(X, chunks=250)
    with dask.config.set({"gpuclust.block-size": "1 MB"}):
        assert_array_equal(model.fit(everything[everything[:, 0] < 99]).cluster_centers_, first)


@pytest.mark.parametrize(
    ("columns", "options", "weights"),
    [
        (2, {"eps": 0.5}, None),
        (2, {"eps": 0.004, "metric": "haversine"}, WEIGHTS),
        (12, {"eps": 1e-2, "metric": "cosine"}, None),
    ],
)
def test_dbscan_equals_one_machine(client, columns, options, weights):
    points = make_blobs(600, columns, centers=8, random_state=0)[0]
    points = (points / 100 if "haversine" in options.values() else points).astype(np.float32)
    expected = gpuclust.DBSCAN(**options).fit(points, sample_weight=weights)
    assert expected.labels_.max() > 2 and expected.labels_.min() == -1
    with dask.config.set({"gpuclust.block-size": points.nbytes // 4}):
        got = DBSCAN(**options).fit(uneven(points), sample_weight=weights)
    for name in ("labels_", "core_sample_indices_", "components_"):
        assert getattr(got, name).shape == getattr(expected, name).shape
        assert_array_equal(getattr(got, name).compute(), getattr(expected, name), strict=True)
    assert_array_equal(got.predict(uneven(points)).compute(), expected.labels_, strict=True)
    assert_array_equal(got.predict(points[:9]), expected.labels_[:9])
    restored = pickle.loads(pickle.dumps(got))
    assert_array_equal(restored.predict(uneven(points)).compute(), expected.labels_)


def test_dbscan_without_core_points(client):
    model = DBSCAN(1e-9).fit(uneven(X))
    assert model.components_.compute().shape == (0, 2)
    assert (model.labels_.compute() == -1).all() and (model.predict(X) == -1).all()


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_mixtures_equal_one_machine(client, kind):
    precisions = {"full": np.tile(np.eye(2), (3, 1, 1)), "tied": np.eye(2), "diag": np.ones((3, 2))}
    options = {
        "covariance_type": kind,
        "weights_init": np.full(3, 1 / 3),
        "means_init": X[:3],
        "precisions_init": precisions.get(kind, np.ones(3)),
        "max_iter": 6,
    }
    expected = gpuclust.GaussianMixture(3, **options).fit(X, sample_weight=WEIGHTS)
    got = GaussianMixture(3, **options).fit(uneven(X), sample_weight=uneven(WEIGHTS))
    for name in ("weights_", "means_", "covariances_", "lower_bounds_"):
        assert_allclose(getattr(got, name), getattr(expected, name), rtol=1e-9)
    if kind == "full":
        for method in ("predict", "predict_proba", "score_samples"):
            lazy = getattr(got, method)(uneven(X))
            assert_allclose(lazy.compute(), getattr(expected, method)(X), atol=1e-9, strict=True)
        assert got.bic(uneven(X), WEIGHTS) == pytest.approx(expected.bic(X, WEIGHTS))


def test_a_mixture_finds_its_own_start(client):
    reference = gpuclust.GaussianMixture(8, n_init=3, random_state=0).fit(X).score(X)
    assert GaussianMixture(8, random_state=0).fit(uneven(X)).score(X) > reference - 0.1


@pytest.mark.parametrize("noise", ["cluster", "exclude", "singletons"])
def test_silhouette_equals_one_machine(client, noise):
    labels = 3 * TRUTH - 1
    got = silhouette_score(uneven(X), da.from_array(labels, chunks=77), noise=noise)
    assert got == pytest.approx(metrics.silhouette_score(X, labels, noise=noise), abs=1e-6)


def test_silhouette_of_a_sample(client):
    got = silhouette_score(uneven(X), TRUTH.astype(str), sample_size=400, random_state=0)
    assert 0 < abs(got - metrics.silhouette_score(X, TRUTH)) < 0.05


def test_traffic_does_not_grow_with_the_rows(cluster):
    model = KMeans(8, init=X[:8], max_iter=6, tol=0)
    few, many = (
        bytes_per_iteration(cluster, model, da.from_array(np.tile(X, (n, 1)))) for n in (1, 200)
    )
    assert 0 < many < 2 * few < 2e4


def test_workers_prepare_their_blocks_once(cluster):
    def count_preparations(dask_worker):
        from gpuclust.backend.cpu import kmeans

        if not hasattr(dask_worker, "prepared"):
            dask_worker.prepared, prepare = [], kmeans.center_search
            kmeans.center_search = lambda *a: dask_worker.prepared.append(1) or prepare(*a)
        return len(dask_worker.prepared)

    cluster.run(count_preparations)
    assert KMeans(8, init=X[:8], tol=0).fit(uneven(X)).n_iter_ > 5
    assert list(cluster.run(count_preparations).values()) == [1, 1]


def test_an_interrupt_leaves_nothing_on_the_cluster(client):
    def interrupt(*_):
        raise KeyboardInterrupt

    def ours(dask_scheduler):
        return {key for key in dask_scheduler.tasks if str(key).startswith("gpuclust")}

    before = client.run_on_scheduler(ours)
    with progress.reporting(interrupt), pytest.raises(KeyboardInterrupt) as kept:
        DBSCAN().fit(uneven(X))
    for _ in range(300):
        if not (left := client.run_on_scheduler(ours) - before):
            break
        time.sleep(0.1)
    assert kept.traceback and not left


def test_errors_name_the_cause(client):
    bad = X.copy()
    bad[460, 1] = np.nan
    for fit, message in [
        (lambda: KMeans(2).fit(uneven(bad)), "NaN.* row 460 "),
        (lambda: KMeans(2).fit(X), "must be a Dask array"),
        (lambda: KMeans(601).fit(uneven(X)), "n_samples=600"),
        (lambda: KMeans(2).fit(uneven(X)[:0]), "X is empty"),
        (lambda: KMeans(2).fit(uneven(X), sample_weight=0), "Every sample_weight is zero"),
        (lambda: KMeans(2).fit(uneven(X), sample_weight=-WEIGHTS), "Negative values"),
        (lambda: DBSCAN().fit(uneven(X), sample_weight=[1, 2]), r"shape \(600,\)"),
        (lambda: DBSCAN(metric="precomputed").fit(uneven(X)), "not available on Dask"),
        (lambda: silhouette_score(uneven(X), np.zeros(600)), "at least 2 clusters"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit()


@pytest.fixture
def command(client, cli, tmp_path):
    """Runs `gpuclust cluster` beside a folder of uneven Parquet files, of which one is empty."""
    table = {"id": np.arange(600), "x": X[:, 0].copy(), "y": X[:, 1].copy()}
    connection = duckdb.connect()
    connection.register("points", table)
    (tmp_path / "in" / "more").mkdir(parents=True)
    (tmp_path / "in" / "_SUCCESS").touch()
    for name, rows in {"a": "id < 450", "b": "id < 0", "more/c": "id >= 450"}.items():
        connection.sql(f"FROM points WHERE {rows}").write_parquet(f"in/{name}.parquet")

    def run(line):
        outcome = cli(f"cluster {line} --scheduler {client.scheduler.address}")
        return outcome.status, outcome.fields, outcome.err

    return run


def test_the_command_labels_a_folder(command):
    status, fields, error = command("in -a dbscan --eps 0.5 -o out")
    assert status == 0, error
    expected = gpuclust.DBSCAN(0.5).fit_predict(X)
    written = duckdb.sql("FROM 'out/**/*.parquet' ORDER BY id").fetchnumpy()
    assert_array_equal(written["cluster"], expected)
    assert_array_equal(written["x"], X[:, 0])
    assert (fields["columns"], fields["clusters"]) == ("x, y", str(expected.max() + 1))
    assert fields["noise"].startswith(f"{(expected < 0).sum()} ")
    assert "out exists" in command("in -a dbscan -o out")[2]

    assert command("in -a dbscan --eps 0.1 --scale -o labels.npy")[0] == 0
    scaled = (X - X.mean(axis=0, dtype=float)) / X.std(axis=0, dtype=float)
    assert_array_equal(np.load("labels.npy"), gpuclust.DBSCAN(0.1).fit_predict(scaled))


def test_the_command_refuses_what_it_cannot_do(command):
    for line, message in [
        ("in -a diana", "but not diana"),
        ("in -a kmeans --truth id", "--truth is not available"),
        ("in -a kmeans -o out.csv", "a new folder or a .npy file"),
        ("in -a kmeans --columns z", "no column is named 'z'"),
        ("nowhere -a kmeans", "has none"),
    ]:
        status, _, error = command(line)
        assert status == 1 and message in error


@pytest.mark.parametrize(
    ("model", "stage", "result"),
    [
        (KMeans(8, random_state=0, tol=0), "k-means", "cluster_centers_"),
        (DBSCAN(0.5), "linking", "labels_"),
    ],
    ids=["kmeans", "dbscan"],
)
def test_a_fit_survives_a_killed_worker(client, model, stage, result):
    expected = np.asarray(getattr(model.fit(uneven(X)), result))
    victims = [*client.run(os.getpid).values()][:1]

    def kill(now, done, total):
        if now == stage and done < total and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with progress.reporting(kill):
        model.fit(uneven(X))
    assert not victims
    assert_array_equal(np.asarray(getattr(model, result)), expected)


@pytest.mark.gpu
def test_workers_on_a_gpu_with_chunks_on_it(client):
    import cupy

    points = uneven(X).map_blocks(cupy.asarray, meta=cupy.empty((0, 0), X.dtype))
    for name, options in [("KMeans", {"init": X[:8]}), ("DBSCAN", {"eps": 0.5})]:
        got = getattr(gpuclust.dask, name)(**options, device="cuda").fit(points)
        expected = getattr(gpuclust, name)(**options, device="cpu").fit_predict(X)
        assert got.device_ == "cuda:0"
        assert_array_equal(got.labels_.compute().get(), expected)
        assert_array_equal(got.predict(points).compute().get(), expected)
    on_gpu, on_cpu = (
        GaussianMixture(3, random_state=0, device=device).fit(points) for device in ("cuda", "cpu")
    )
    assert_allclose(on_gpu.means_, on_cpu.means_, rtol=1e-6)
    score = silhouette_score(points, TRUTH, device="cuda")
    assert score == pytest.approx(metrics.silhouette_score(X, TRUTH), abs=1e-6)


def test_core_rows_do_not_follow_the_file_that_they_came_from(client, tmp_path):
    np.save(path := tmp_path / "rows.npy", X)
    rows = da.from_delayed(dask.delayed(np.load)(path), X.shape, X.dtype)
    model = DBSCAN(0.5, device="cpu").fit(rows)
    np.save(path, X[::-1])
    assert_array_equal(model.predict(X), model.labels_.compute())


def test_far_rows_without_weight_do_not_stop_kmeans_early(client):
    options = {"n_clusters": 8, "init": X[200:208], "device": "cpu"}
    far = np.where(WEIGHTS[:, None] > 0, X, 1e9)
    expected = gpuclust.KMeans(**options).fit(X[WEIGHTS > 0], sample_weight=WEIGHTS[WEIGHTS > 0])
    got = KMeans(**options).fit(uneven(far), sample_weight=WEIGHTS)
    assert_array_equal(got.cluster_centers_, expected.cluster_centers_)


def test_workers_refuse_what_float64_cannot_measure(client):
    with pytest.raises(ValueError, match="underflow"):
        DBSCAN(1e-171).fit(uneven(X.astype(np.float64) * 1e-170))
    with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
        KMeans(2).fit(uneven(X.astype(np.int64) + 2**60))
