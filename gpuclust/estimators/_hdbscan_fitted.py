"""What a fitted HDBSCAN answers from its rows: labels of new ones, soft membership, centres."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.density.core_distances import core_distances
from gpuclust.algorithms.density.hdbscan import attach
from gpuclust.algorithms.density.representatives import centroid, medoid
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.kmeans import require_room_for_centers
from gpuclust.backend.sparse.rows import dense
from gpuclust.estimators._hdbscan_search import Search
from gpuclust.execution.job import Job
from gpuclust.hierarchy import membership
from gpuclust.hierarchy.condensing import CondensedTree
from gpuclust.hierarchy.reachability import Hierarchy
from gpuclust.hierarchy.selection import Selection, peaks, strengths
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.incomplete import NOISE, Kept, floats, keep_rows
from gpuclust.inputs.metrics import Cosine, Haversine, Metric

_SHARES_PER_BATCH = 1 << 22


class Places(NamedTuple):
    """The kept row that each query joins, the height at which it does, and their distance."""

    anchors: np.ndarray
    heights: np.ndarray
    distances: np.ndarray


class Predictions(NamedTuple):
    """What is known of each new row. Its anchor is the fitted row that it joins, or -1."""

    labels: Array
    probabilities: Array
    outlier_scores: Array
    anchors: Array


class Fitted(NamedTuple):
    """The fitted rows, on their own device, and their hierarchy and clusters on the host."""

    search: Search
    data: Array
    kept: Kept
    core: np.ndarray
    """The kept rows' reduced core distances."""
    hierarchy: Hierarchy
    tree: CondensedTree
    selection: Selection

    @property
    def n_candidates(self) -> int:
        """Among how many of its nearest rows a new row chooses the one to join."""
        return 2 * self.search.min_samples

    def exits(self, places: Places) -> np.ndarray:
        """Return the heights at which new rows leave: no later than the rows that they join."""
        return np.maximum(places.heights, self.tree.exits[places.anchors])

    def shares(
        self, homes: np.ndarray, exits: np.ndarray, distances: np.ndarray, fitted: bool
    ) -> np.ndarray:
        """Return the soft membership of rows, which follows one rule whether they are `fitted`."""
        return membership.memberships(self.tree, self.selection, homes, exits, distances)

    def predict(self, job: Job, matrix: Array) -> Predictions:
        """Place new rows in the tree, which stays as it is."""
        kept, queries = self._queries(job, matrix)
        anchors, heights, distances = places = self._attach(job, queries, matrix)
        labels = self.selection.labels[anchors]
        labels[heights > np.append(self.selection.reaches, 0)[labels]] = NOISE
        exits = self.exits(places)
        found = strengths(self.tree, self.selection, labels, exits)
        exits = np.where(distances == 0, self.tree.exits[anchors], exits)
        peak = peaks(self.tree)[self.tree.homes[anchors]]
        apart = (exits > 0) & (exits != peak)
        scores = 1 - np.divide(peak, exits, out=np.ones(len(peak)), where=apart)
        rows = np.maximum(kept.labels(self.kept.rows[anchors]), NOISE)
        return Predictions(kept.labels(labels), kept.scores(found, 0), kept.scores(scores, 1), rows)

    def core_distances(self, job: Job, min_samples: int) -> np.ndarray:
        """Return the kept rows' reduced core distances for another `min_samples`, unweighted."""
        points = self._points(job, self.data)
        index = self.search.metric.index(job.backend, points)
        return to_host(core_distances(job.backend, index, len(points), points, min_samples).reduced)

    def memberships(self, job: Job, queried: Array | None) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield batches of the `queried` rows, or else of the fitted ones, with their shares."""
        matrix = self.data if queried is None else queried
        n_clusters = len(self.selection.clusters)
        kept, queries = self._queries(job, matrix)
        if queried is None and len(kept.rows) == len(self.kept.rows):
            anchors, heights = np.arange(len(kept.rows)), self.tree.exits
        else:
            anchors, heights, _ = self._attach(job, queries, matrix)
        exits = np.maximum(heights, self.tree.exits[anchors])
        nearest = self._exemplar_distances(job, matrix)
        step = max(1, _SHARES_PER_BATCH // n_clusters)
        for start, stop in progress.slices("memberships", len(matrix), step):
            batch = slice(*np.searchsorted(kept.rows, [start, stop]))
            shares = np.zeros((stop - start, n_clusters))
            if batch.start < batch.stop:
                places = self.tree.homes[anchors[batch]], exits[batch], nearest(queries[batch])
                shares[kept.rows[batch] - start] = self.shares(*places, queried is None)
            yield slice(start, stop), shares

    def centers(
        self, job: Job, probabilities: np.ndarray, wanted: str, only: Sequence[int] = ()
    ) -> dict[str, Array]:
        """Return "centroid", "medoid" or "both" of all clusters, or `only` some, by attribute."""
        backend, metric, labels = job.backend, self.search.metric, self.selection.labels
        weights = self.hierarchy.weights
        weights = probabilities if weights is None else probabilities * weights
        rows = floats(job.backend, self.data)
        groups = membership.members(labels, np.arange(len(labels)))
        groups = [groups[label] for label in only] or groups
        kinds = [kind for kind in ("centroid", "medoid") if wanted in (kind, "both")]
        require_room_for_centers(backend, rows, len(groups), copies=len(kinds))
        centers = {f"{kind}s_": backend.xp.empty((len(groups), rows.shape[1])) for kind in kinds}
        for label, group in enumerate(groups):
            own, shares = rows.take(job.take(self.kept.rows[group]), 0), job.take(weights[group])
            if "centroid" in kinds:
                centers["centroids_"][label] = _centroid(job, metric, own, shares)
            if "medoid" in kinds:
                points, distances = metric.points(backend, own), partial(metric.distances, backend)
                row = medoid(backend, points, shares, distances)
                centers["medoids_"][label] = dense(own[row : row + 1])[0]
        return centers

    def _points(self, job: Job, matrix: Array) -> Array:
        """Return the kept rows' points, in a type that also holds the queries in `matrix`."""
        return self.search.points(job, floats(job.backend, self.data, matrix), self.kept)

    def _queries(self, job: Job, matrix: Array) -> tuple[Kept, Array]:
        """Return the finite rows of `matrix`, and those as queries of the kept fitted rows."""
        metric, rows = self.search.metric, floats(job.backend, matrix, self.data)
        kept = keep_rows(job.backend, matrix, rows, metric)
        if not kept.everyone:
            rows = rows.take(job.take(kept.rows), axis=0)
        if not self.kept.everyone:
            rows = metric.against(rows, job.take(self.kept.rows))
        return kept, metric.points(job.backend, rows) if len(rows) else rows

    def _attach(self, job: Job, queries: Array, matrix: Array) -> Places:
        if len(queries) == 0:
            return Places(np.empty(0, np.int64), np.empty(0), np.empty(0))
        backend, search, weights = job.backend, self.search, self.hierarchy.weights
        found = attach(
            backend,
            search.metric.index(backend, self._points(job, matrix)),
            job.take(self.core),
            queries,
            search.min_samples,
            None if weights is None else job.take(weights),
            partial(search.stretch, backend),
            self.n_candidates,
        )
        anchors, convert = to_host(found.rows), search.metric.host_distances
        core = np.maximum(convert(found.core), self.hierarchy.core[anchors])
        distances = convert(found.reduced)
        return Places(anchors, np.maximum(core, distances / search.alpha), distances)

    def _exemplar_distances(self, job: Job, matrix: Array) -> Any:
        """Return a function from queries to their distance from each cluster's densest rows."""
        backend, metric = job.backend, self.search.metric
        groups = [job.take(rows) for rows in membership.exemplars(self.tree, self.selection)]
        points = self._points(job, matrix)
        indexes = [metric.index(backend, metric.against(points.take(g, 0), g)) for g in groups]

        def nearest(queries: Array) -> np.ndarray:
            with progress.reporting(None):
                columns = [
                    backend.search.nearest(index, metric.against(queries, group), 1).reduced
                    for index, group in zip(indexes, groups, strict=True)
                ]
            return metric.host_distances(backend.xp.concatenate(columns, axis=1))

        return nearest


def _centroid(job: Job, metric: Metric, rows: Array, weights: Array) -> Array:
    """Return the weighted mean of `rows`, taken on the sphere if the metric measures angles."""
    if not isinstance(metric, Cosine | Haversine):
        return centroid(job.backend, rows, weights)
    mean = centroid(job.backend, metric.points(job.backend, rows), weights)
    direction = mean / (float((mean * mean).sum()) ** 0.5 or 1.0)  # zeros if they cancel
    if isinstance(metric, Cosine):
        return direction
    x, y, z = to_host(direction)
    return job.take(np.arctan2([z, y], [np.hypot(x, y), x]))
