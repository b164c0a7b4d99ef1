"""The hdbscan package under the accelerator."""

import pickle

import hdbscan
import hdbscan.flat
import numpy as np
import pytest
from hdbscan import HDBSCAN, approximate_predict
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from tests.accel.test_stand_ins import said  # noqa: F401
from tests.test_hdbscan_package import NEW, X, heights

pytestmark = pytest.mark.usefixtures("said")
UNTIED = {"min_cluster_size": 10, "min_samples": 1, "approx_min_span_tree": False}


def test_a_fit_runs_on_gpuclust_and_serves_the_packages_own_code(capsys):
    options = UNTIED | {"prediction_data": True, "gen_min_span_tree": True}
    ours, theirs = (kind(**options).fit(X) for kind in (hdbscan.HDBSCAN, HDBSCAN))
    ours = pickle.loads(pickle.dumps(ours))
    labels, strengths = hdbscan.approximate_predict(ours, NEW)
    hdbscan.prediction.membership_vector(ours, NEW)
    hdbscan.hdbscan(X)
    assert capsys.readouterr().err.count("ran on gpuclust") == 4
    assert_allclose([labels, strengths], approximate_predict(ours, NEW))
    assert_allclose(strengths, approximate_predict(theirs, NEW)[1])
    assert isinstance(ours.condensed_tree_, hdbscan.plots.CondensedTree)
    assert_allclose(heights(ours), heights(theirs))
    assert_allclose(ours.minimum_spanning_tree_.to_pandas().distance, heights(theirs))
    for name in ("outlier_scores_", "relative_validity_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)
    assert_allclose(*(sorted(map(np.sum, model.exemplars_)) for model in (ours, theirs)))
    assert len(ours.fit(X[:99]).outlier_scores_) == len(heights(ours)) + 1 == 99


def test_the_parameters_of_a_metric_arrive():
    options = UNTIED | {"metric": "seuclidean", "V": np.array([1.0, 2, 3])}
    ours, theirs = (kind(**options).fit(X) for kind in (hdbscan.HDBSCAN, HDBSCAN))
    assert ours.device_ == "cpu"
    assert_allclose(heights(ours), heights(theirs))


def test_an_unsupported_option_runs_on_the_original_also_after_our_fit(capsys):
    model = hdbscan.HDBSCAN(**UNTIED).fit(X)
    model.set_params(cluster_selection_persistence=0.3).fit(X)
    assert "original: cluster_selection_persistence=0.3" in capsys.readouterr().err
    theirs = HDBSCAN(**model.get_params()).fit(X)
    assert_array_equal(model.outlier_scores_, theirs.outlier_scores_)
    assert len(model.exemplars_) == len(theirs.exemplars_)
    assert_array_equal(hdbscan.approximate_predict(model, NEW), approximate_predict(theirs, NEW))


def test_predictions_follow_clusters_that_the_package_has_selected_anew():
    model = hdbscan.flat.HDBSCAN_flat(X, 3, clusterer=hdbscan.HDBSCAN(**UNTIED))
    assert model.labels_.max() == 2
    assert adjusted_rand_score(hdbscan.approximate_predict(model, X)[0], model.labels_) > 0.95
