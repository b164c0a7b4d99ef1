"""Counts that must not grow with the input."""

import pytest

import gpuclust
from tests.counts.fits import FITS, count, fitting, kmeans

pytestmark = pytest.mark.emulated


def calls(counters):
    return counters.host_launches + counters.operations.total()


@pytest.mark.parametrize("name", ["kmeans/given", "dbscan/narrow", "knn/narrow", "optics/sparse"])
def test_waits_and_array_operations_do_not_grow_with_rows(name):
    n = 300 if name.startswith("optics") else 4200
    few, many = (count(FITS[name]._replace(n=rows)) for rows in (n, 2 * n))
    assert (many.synchronizations, many.operations) == (few.synchronizations, few.operations)
    assert many.host_launches < 100


def test_an_iteration_is_four_launches_and_one_wait():
    few, many = (count(FITS["kmeans/given"]._replace(call=kmeans(64, i), n=2000)) for i in (4, 6))
    assert (calls(many) - calls(few), many.synchronizations - few.synchronizations) == (8, 2)
    assert (many.bytes_to_host, many.bytes_to_device) == (few.bytes_to_host, few.bytes_to_device)
    assert few.synchronizations <= 4 + 4


def test_seeds_cost_no_waits_and_under_two_launches_each():
    fit = FITS["kmeans/seeded"]._replace(n=500)
    few, many = (count(fit._replace(call=kmeans(k, 1, given=False))) for k in (20, 64))
    assert many.synchronizations == few.synchronizations
    assert many.host_launches < 2 * 64


def test_an_epoch_is_one_launch_and_no_wait():
    fits = (fitting(gpuclust.UMAP, n_epochs=epochs, random_state=0) for epochs in (4, 24))
    few, many = (count(FITS["umap"]._replace(call=call, n=200)) for call in fits)
    assert (calls(many) - calls(few), many.synchronizations) == (20, few.synchronizations)
    assert (many.bytes_to_host, many.bytes_to_device) == (few.bytes_to_host, few.bytes_to_device)


def test_a_round_of_the_spanning_tree_waits_twice():
    counters = count(FITS["linkage/single"]._replace(n=1500))
    rounds = counters.launches["run_JoinChosen"]
    assert rounds > 3
    assert counters.launches["run_HashRows"] == 1
    assert counters.synchronizations <= 2 * rounds + 8
    assert calls(counters) <= 30 * rounds + 40


def test_no_thread_measures_all_points_for_an_outlier():
    assert count(FITS["knn/outlier"]._replace(n=6000)).longest_chain < 600


def test_huddled_centres_leave_few_rows_in_doubt():
    fit = FITS["kmeans/concentrated"]._replace(call=kmeans(8, 2), n=1000)
    assert count(fit).rechecks < 3 * 1000 / 4
