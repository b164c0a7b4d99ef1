"""Scores of a clustering against known classes. The package's docstring gives common arguments."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.algorithms.contingency import AVERAGES, Contingency, PairCounts, count_cells
from gpuclust.execution.job import running
from gpuclust.inputs.parameters import InputError, check_choice, check_real
from gpuclust.metrics._labels import encode, read_labels


def contingency_matrix(
    labels_true: Any,
    labels_pred: Any,
    *,
    eps: float | None = None,
    sparse: bool = False,
    dtype: Any = np.int64,
    device: str = "auto",
) -> Any:
    """Return the counts of classes by clusters, both sorted, on the host.

    `eps` is added to every cell. `sparse` gives a CSR matrix in place of an array.
    """
    if eps is not None and sparse:
        raise InputError(f"eps={eps!r} would fill every cell, so it needs sparse=False.")
    table = _table(labels_true, labels_pred, device)
    cells = table.counts, (table.classes, table.clusters)
    matrix = scipy.sparse.csr_matrix(cells, table.shape, dtype=dtype)
    return matrix if sparse else matrix.toarray() if eps is None else matrix.toarray() + eps


def pair_counts(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> PairCounts:
    """Return the unordered pairs of rows that are true and false positives and negatives."""
    return _table(labels_true, labels_pred, device).pairs


def pair_confusion_matrix(
    labels_true: Any, labels_pred: Any, *, device: str = "auto"
) -> np.ndarray:
    """Return [[TN, FP], [FN, TP]] over ordered pairs, so twice the `pair_counts`."""
    tp, fp, fn, tn = pair_counts(labels_true, labels_pred, device=device)
    return 2 * np.array([[tn, fp], [fn, tp]], np.int64)


def rand_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return the share of pairs of rows on which classes and clusters agree."""
    return _table(labels_true, labels_pred, device).rand()


def adjusted_rand_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return the Rand score rescaled so that chance gives 0 and full agreement 1."""
    return _table(labels_true, labels_pred, device).adjusted_rand()


def pair_jaccard_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return the pairs together in both labellings over those together in either; 1 if none is."""
    return _table(labels_true, labels_pred, device).jaccard()


def fowlkes_mallows_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return the geometric mean of precision and recall over pairs of rows."""
    return _table(labels_true, labels_pred, device).fowlkes_mallows()


def purity_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return the share of rows in their cluster's majority class. Small clusters inflate it."""
    return _table(labels_true, labels_pred, device).purity()


def maximum_matching_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return the accuracy under the best one-to-one pairing of clusters with classes."""
    return _table(labels_true, labels_pred, device).maximum_matching()


def f_measure_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return the unweighted mean of each cluster's F1 for its majority class.

    If several classes tie for the majority, the smallest counts.
    """
    return _table(labels_true, labels_pred, device).f_measure()


def conditional_entropy(
    labels_true: Any, labels_pred: Any, *, base: float = math.e, device: str = "auto"
) -> float:
    """Return the entropy of the classes within clusters. Lower is better; `base=2` gives bits."""
    return _table(labels_true, labels_pred, device).class_entropy_in_clusters() / _log_of(base)


def variation_of_information(
    labels_true: Any, labels_pred: Any, *, base: float = math.e, device: str = "auto"
) -> float:
    """Return the sum of both conditional entropies. Lower is better; `base=2` gives bits."""
    return _table(labels_true, labels_pred, device).variation_of_information() / _log_of(base)


def mutual_info_score(
    labels_true: Any, labels_pred: Any, *, contingency: Any = None, device: str = "auto"
) -> float:
    """Return the mutual information in nats. A `contingency` matrix replaces the labels."""
    if contingency is None:
        return _table(labels_true, labels_pred, device).mutual_info()
    rows, columns, counts = scipy.sparse.find(contingency)
    if not (np.isfinite(counts) & (counts > 0) & (counts == np.round(counts))).all():
        raise InputError("contingency must hold counts: whole numbers of at least 0.")
    return Contingency(rows, columns, counts).mutual_info()


def normalized_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic", device: str = "auto"
) -> float:
    """Return the mutual information over an average of the two entropies.

    `average_method` is "min", "geometric" (as in Zaki and Meira), "arithmetic" or "max".
    """
    average = check_choice("average_method", average_method, AVERAGES)
    return _table(labels_true, labels_pred, device).normalized_mutual_info(average)


def adjusted_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic", device: str = "auto"
) -> float:
    """Return `normalized_mutual_info_score` rescaled so that chance gives 0."""
    average = check_choice("average_method", average_method, AVERAGES)
    return _table(labels_true, labels_pred, device).adjusted_mutual_info(average)


def homogeneity_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return how far each cluster holds one class only, from 0 to 1."""
    return _table(labels_true, labels_pred, device).homogeneity()


def completeness_score(labels_true: Any, labels_pred: Any, *, device: str = "auto") -> float:
    """Return how far each class lies in one cluster only, from 0 to 1."""
    return _table(labels_true, labels_pred, device).completeness()


def v_measure_score(
    labels_true: Any, labels_pred: Any, *, beta: float = 1.0, device: str = "auto"
) -> float:
    """Return the harmonic mean of homogeneity and completeness, the latter weighted by `beta`."""
    return homogeneity_completeness_v_measure(labels_true, labels_pred, beta=beta, device=device)[2]


def homogeneity_completeness_v_measure(
    labels_true: Any, labels_pred: Any, *, beta: float = 1.0, device: str = "auto"
) -> tuple[float, float, float]:
    """Return the three scores from one table."""
    beta = check_real("beta", beta, zero=True)
    table = _table(labels_true, labels_pred, device)
    return table.homogeneity(), table.completeness(), table.v_measure(beta)


def usual_scores(labels_true: Any, labels_pred: Any, device: str = "auto") -> dict[str, Any]:
    """Return the scores that summaries show, by name, from one table."""
    table = _table(labels_true, labels_pred, device)
    return {name: getattr(table, name)() for name in ("adjusted_rand", "v_measure", "purity")}


def _table(labels_true: Any, labels_pred: Any, device: str) -> Contingency:
    classes = read_labels(labels_true, "labels_true")
    clusters = read_labels(labels_pred, "labels_pred", len(classes))
    # No work is claimed: the host counts labels faster than it can send them to a GPU.
    with running(device, 0, classes, clusters) as job:
        return count_cells(job.backend, *encode(job, classes), *encode(job, clusters))


def _log_of(base: float) -> float:
    if check_real("base", base) <= 1:
        raise InputError(f"base must be above 1, got {base!r}.")
    return math.log(base)
