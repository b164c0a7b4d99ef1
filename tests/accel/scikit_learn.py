"""Runs the installed scikit-learn's own tests under the accelerator.

`python -m tests.accel.scikit_learn [pytest's arguments]` does that, with this module as a plugin.
"""

import inspect
import os
import re
import sys
from pathlib import Path

import pytest

from gpuclust import accel
from tests import compile_once

MODULES = {
    "cluster": "dbscan hdbscan hierarchical k_means optics spectral",
    "metrics.cluster": "common supervised unsupervised",
    "mixture": "gaussian_mixture",
    "neighbors": "graph neighbors neighbors_pipeline",
}
# Most tests of neighbours are about classifiers, which are not replaced.
OUR_NEIGHBORS = re.compile(r"NearestNeighbors|NeighborsTransformer|neighbors_graph\(")

MISSED = pytest.fail.Exception  # from `pytest.raises` and `pytest.warns`
EXPECTED_FAILURES = [
    (
        "reads or mocks a private name",
        (AttributeError, AssertionError),
        """test_kmeans_init_auto_with_initial_centroids test_labelling_distinct
        test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters test_n_init_auto
        test_minibatch_kmeans_init_size""",
    ),
    (
        "we warn of the same thing in other words",
        MISSED,
        """test_bad_reachability test_gaussian_mixture_fit_convergence_warning
        test_min_samples_edge_case""",
    ),
    ("our verbose mode prints other words", AssertionError, "test_verbose"),
    (
        "warns of a graph in pieces, which we do only if they outnumber the eigenvectors",
        MISSED,
        "test_affinities",
    ),
    (
        "warns of an argument or a conversion that has no effect here",
        MISSED,
        """test_dbscan_metric_params test_hdbscan_default_copy_warning test_warning_elkan_1_cluster
        test_warn_if_metric_bool_data_no_bool""",
    ),
    (
        "expects an error from a hint, such as algorithm='kd_tree', that limits nothing here",
        MISSED,
        """test_dist_threshold_invalid_parameters test_hdbscan_algorithms test_hdbscan_sparse
        test_hdbscan_cosine_metric_invalid_algorithm test_hdbscan_tree_invalid_metric
        test_kmeans_plusplus_wrong_params test_neighbors_metrics""",
    ),
    (
        "expects an error from a graph that we can use: one in pieces, or without its diagonal",
        MISSED,
        "test_hdbscan_sparse_distances_disconnected_graph test_precomputed_sparse_invalid",
    ),
    (
        "expects distances_ to be missing unless asked for, but we always set it",
        AssertionError,
        "test_agglomerative_clustering_distances",
    ),
    (
        "a different result, at a tie: among a row's copies we list the lowest rows",
        AssertionError,
        "test_k_and_radius_neighbors_duplicates",
    ),
]


def pytest_configure():
    compile_once.install()
    accel.install()


def pytest_collection_modifyitems(items):
    items[:] = filter(meets_gpuclust, items)
    for reason, raises, names in EXPECTED_FAILURES:
        for item in items:
            if item.originalname in names.split():
                item.add_marker(pytest.mark.xfail(reason=reason, raises=raises))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    """Count as plain passes those cases of a listed test that do not meet its reason."""
    report = yield
    if report.passed:
        vars(report).pop("wasxfail", None)
    return report


def meets_gpuclust(item):
    if "array_api" in item.originalname:  # which runs on the original
        return False
    is_neighbors = item.module.__name__.startswith("sklearn.neighbors")
    return not is_neighbors or OUR_NEIGHBORS.search(inspect.getsource(item.function))


def main():
    import sklearn

    home = Path(sklearn.__file__).parent
    files = [
        str(home.joinpath(*package.split("."), "tests", f"test_{name}.py"))
        for package, names in MODULES.items()
        for name in names.split()
    ]
    options = ["-p", __spec__.name, "-p", "no:cacheprovider", f"--rootdir={home}", "-c", os.devnull]
    options += [f"--confcutdir={home}", "--disable-warnings"]
    sys.exit(pytest.main([*options, *files, *sys.argv[1:]]))


if __name__ == "__main__":
    main()
