"""UMAP: good layouts, the same bits everywhere, awkward inputs, and umap-learn's interface."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from gpuclust import UMAP, nearest_neighbors, progress
from gpuclust.algorithms.layout.umap import INITS
from gpuclust.algorithms.search import graph

DIGITS, CLASSES = load_digits(return_X_y=True)
FEW = DIGITS[:300]


def fitted(X, **parameters):
    return UMAP(**{"random_state": 0, "device": "cpu"} | parameters).fit(X)


def layout(X, **parameters):
    return fitted(X, **parameters).embedding_


def test_scikit_learns_checks():
    check_estimator(UMAP(n_epochs=5, target_weight=0, device="cpu"), on_skip=None)


@pytest.mark.parametrize("width", [2, 5])
def test_digits_keep_their_neighbours_and_new_ones_land_among_their_class(width):
    new = np.arange(len(DIGITS)) % 10 == 0
    model = fitted(DIGITS[~new], n_components=width)
    assert model.embedding_.dtype == np.float32 and model.recall_ == 1
    assert trustworthiness(DIGITS[~new], model.embedding_, n_neighbors=15) > 0.985
    judge = KNeighborsClassifier(15).fit(model.embedding_, CLASSES[~new])
    assert judge.score(model.transform(DIGITS[new]), CLASSES[new]) > 0.95


@pytest.mark.parametrize("init", [*INITS, 1e6 * FEW[:, 20:22]], ids=[*INITS, "array"])
def test_every_start_leads_to_a_good_layout(init):
    assert trustworthiness(FEW, layout(FEW, init=init), n_neighbors=10) > 0.975


def test_the_pca_start_follows_the_principal_axes():
    X = np.random.default_rng(0).normal(size=(400, 6)) * [1, 1, 9, 1, 4, 1] + 1e4
    X[7, 0] = 1e12
    start = layout(X, init="pca", n_epochs=0)
    assert abs(np.corrcoef(start.T, X[:, [2, 4]].T)[[0, 1], [2, 3]]).min() > 0.97


def test_the_spectral_start_opens_a_tangled_loop_into_a_circle():
    turns = np.linspace(0, 2 * np.pi, 400, endpoint=False)[:, None] * np.arange(1, 6)
    start = layout(np.hstack([np.cos(turns), np.sin(turns)]), init="spectral", n_epochs=0)
    radii = np.linalg.norm(start - start.mean(axis=0), axis=1)
    assert radii.std() < 0.05 * radii.mean()


@pytest.mark.parametrize(
    ("X", "parameters"),
    [
        (DIGITS[:1100, 20:26], {}),  # enough rows for a coarser graph
        (csr_array(DIGITS[:90]), {"metric": "cosine", "n_components": 3, "init": "spectral"}),
        (np.repeat(DIGITS[:40], 2, axis=0), {"unique": True, "set_op_mix_ratio": 0.5}),
    ],
    ids=["dense", "sparse", "unique"],
)
def test_every_device_gives_the_bits_of_the_reference(device, X, parameters):
    found, expected = (fitted(X, n_epochs=9, device=d, **parameters) for d in (device, "reference"))
    assert_array_equal(found.embedding_, expected.embedding_)
    assert (found.graph_ != expected.graph_).nnz == 0
    assert_array_equal(found.transform(X[:20] + X[1:21]), expected.transform(X[:20] + X[1:21]))


def test_the_seed_decides_the_bits_and_the_threads_do_not():
    with threadpool_limits(1):
        alone = layout(DIGITS, n_epochs=30)
    assert_array_equal(layout(DIGITS, n_epochs=30), alone)
    assert (layout(DIGITS, n_epochs=30, random_state=1) != alone).all()


def test_rows_on_the_device_give_places_there_and_a_pickle_holds_none(device, backend):
    model = fitted(backend.asarray(FEW[:60]), n_epochs=3, device=device)
    placed = model.transform(backend.asarray(FEW[60:70]))
    assert isinstance(model.embedding_, backend.xp.ndarray) and type(placed) is type(
        model.embedding_
    )
    copy = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert_array_equal(copy.transform(FEW[60:70]), backend.to_host(placed))


def awkward_inputs():
    rng = np.random.default_rng(0)
    cloud, far = rng.normal(size=(400, 20)), np.full((1, 20), 1e15)
    islands = 1e3 * np.repeat(rng.normal(size=(70, 20)), 20, axis=0) + rng.normal(size=(1400, 20))
    return {
        "copies and a far row": np.vstack([np.ones((200, 20)), far]),
        "piles": np.vstack([cloud, np.repeat(cloud[:4], 300, axis=0)]),
        "outlier": np.vstack([cloud, far]),
        "islands": islands,
        "one small island": np.vstack([cloud, cloud[:16] + 1e3]),
        "hub": np.vstack([np.zeros(300), np.eye(300)]),
        "all equal": np.zeros((50, 3)),
        "one column": cloud[:, :1],
        **{f"{n} rows": cloud[:n] for n in (1, 2, 3, 10)},
    }


@pytest.mark.parametrize("init", ["auto", "spectral"])
@pytest.mark.parametrize("name", awkward_inputs())
def test_nothing_is_flung_far_out(name, init):
    places = layout(awkward_inputs()[name], init=init)
    radii = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    assert radii.max() <= max(4 * np.median(radii), 15) and radii.max() < 40


def test_rows_without_edges_lie_at_the_rim():
    X = csr_array(np.vstack([FEW, np.zeros((3, 64))]))
    model = fitted(X, metric="cosine")
    assert model.graph_[-3:].nnz == 0
    radii = np.linalg.norm(model.embedding_ - model.embedding_.mean(axis=0), axis=1)
    assert radii[-3:].max() < 2.5 * radii[:-3].max()
    assert np.isfinite(model.transform(X[-3:])).all()


def test_the_graph_is_the_same_from_points_distances_and_given_neighbours():
    X = np.random.default_rng(0).normal(size=(120, 5))
    expected, (distances, rows) = fitted(X, n_epochs=0).graph_, nearest_neighbors(X, 20)
    assert (expected != expected.T).nnz == 0 and not expected.diagonal().any()
    for model in (
        fitted(cdist(X, X), metric="precomputed"),
        fitted(kneighbors_graph(X, 14, mode="distance"), metric="precomputed"),
        fitted(X, precomputed_knn=(rows[:, ::-1], distances[:, ::-1])),
        fitted(X, metric=lambda u, v: np.sqrt((u - v) @ (u - v))),
        fitted(X / 2, metric="minkowski", metric_kwds={"w": np.full(5, 4)}),
    ):
        assert_allclose(model.graph_.toarray(), expected.toarray(), atol=1e-5)


def test_precomputed_distances_place_new_rows():
    model = fitted(cdist(FEW[:250], FEW[:250]), metric="precomputed")
    distances = cdist(FEW[250:], FEW[:250])
    beside = cdist(model.transform(distances), model.embedding_).argmin(axis=1)
    assert (CLASSES[beside] == CLASSES[distances.argmin(axis=1)]).mean() > 0.85


def test_fitted_rows_get_their_places_back_and_unique_copies_share_one():
    model = fitted(np.vstack([FEW, FEW[:50]]), unique=True, n_epochs=20)
    assert model.graph_.shape == (300, 300)
    assert_array_equal(model.embedding_[300:], model.embedding_[:50])
    assert_array_equal(model.transform(FEW.astype(np.float32)), model.embedding_[:300])


def test_min_dist_loosens_and_spread_scales():
    def gap(places):
        return np.median(nearest_neighbors(places, 2)[0][:, 1])

    assert gap(layout(FEW, min_dist=0.5)) > 2 * gap(layout(FEW, min_dist=0))
    assert_allclose(layout(FEW, min_dist=0.3, spread=3), 3 * layout(FEW), rtol=2e-3)


def test_large_inputs_take_the_partitioned_search(monkeypatch):
    monkeypatch.setattr(graph, "PARTITIONED_FROM_ROWS", 1000)
    assert 0.9 < fitted(DIGITS, n_epochs=1).recall_ < 1


def test_progress_is_shown_and_can_be_interrupted(capsys):
    fitted(FEW, verbose=True)
    assert "UMAP: laying out: 100%" in capsys.readouterr().err

    def interrupt(stage, done, total):
        if stage == "laying out":
            raise KeyboardInterrupt

    with progress.reporting(interrupt), pytest.raises(KeyboardInterrupt):
        fitted(FEW, n_epochs=10**6)


LISTS = np.tile(np.arange(15), (300, 1))


@pytest.mark.parametrize(
    "parameters",
    [
        *({name: True} for name in ("densmap", "output_dens", "compatibility_layout")),
        {"output_metric": "haversine"},
        {"transform_mode": "graph"},
        {"n_neighbors": 1},
        {"n_epochs": [10, 20]},
        {"min_dist": 2},
        {"set_op_mix_ratio": 1.5},
        {"init": "tsne"},
        {"init": FEW[:, :3]},
        {"precomputed_knn": LISTS},
        {"precomputed_knn": (LISTS[:, :5], LISTS[:, :5])},
        {"precomputed_knn": (LISTS + 290, LISTS)},
        {"precomputed_knn": (LISTS / 2, LISTS)},
        {"precomputed_knn": (LISTS // 2, LISTS)},
    ],
)
def test_what_is_wrong_or_not_implemented_is_refused_by_name(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        fitted(FEW, **parameters)


def test_a_target_is_refused():
    with pytest.raises(ValueError, match="target y"):
        UMAP().fit_transform(FEW, CLASSES[:300])


def test_documents_that_share_no_term_have_no_edges():
    X = csr_array(block_diag(DIGITS[:40], np.eye(10)))
    model = UMAP(metric="cosine", n_epochs=10, random_state=0, device="cpu").fit(X)
    assert model.graph_[:40].nnz > 0 and model.graph_[40:].nnz == 0
    assert np.isfinite(model.embedding_).all()


def test_a_new_document_that_shares_no_term_goes_to_the_rim(device):
    rows = block_diag(FEW[:60], [[0, 0]])[:60]
    model = fitted(csr_array(rows), metric="cosine", n_epochs=9, device=device)
    new = np.vstack([np.eye(66)[-1], rows[7], rows[7] + np.eye(66)[-1]])
    alone, same, near = model.transform(csr_array(new))
    assert (alone > model.embedding_.max(axis=0)).all()
    assert_array_equal(same, model.embedding_[7])
    assert (near <= model.embedding_.max(axis=0)).all()


def test_documents_that_share_no_term_have_no_edges_at_any_disconnection_distance():
    X = csr_array(block_diag(FEW[:40], np.eye(3)))
    model = fitted(X, metric="cosine", n_epochs=1, disconnection_distance=np.inf, device="cpu")
    assert model.graph_[:40].nnz > 0 and model.graph_[40:].nnz == 0
