"""An estimator together with the preparation of its rows."""

import os
import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust.files.columns import listing, position
from gpuclust.files.preparation import Preparation, Prepared
from gpuclust.files.table import Table
from gpuclust.inputs.arrays import column_names, is_cudf, read_matrix, to_host
from gpuclust.inputs.incomplete import NOISE, is_noise
from gpuclust.inputs.parameters import InputError
from gpuclust.models._estimators import check_predicts
from gpuclust.text._noise import assign_noise_of


class Anchors(NamedTuple):
    """Prepared rows, and the labels that the fit gave them."""

    rows: Any
    labels: np.ndarray


@dataclass(frozen=True)
class PreparedModel:
    """A fitted estimator, and what turns a user's rows into the points that it takes.

    Attributes
    ----------
    estimator : a fitted estimator
        Its own `predict` takes points that are prepared already.
    preparation : gpuclust.files.preparation.Preparation
    anchors : Anchors, default=None
        If given, a new row that would be noise joins the nearest of these rows that has a cluster.
        The model keeps a copy.
    """

    estimator: Any
    preparation: Preparation
    anchors: Anchors | None = None

    def __post_init__(self) -> None:
        if self.anchors is not None:
            object.__setattr__(self, "anchors", deepcopy(self.anchors))

    def predict(self, rows: Any) -> np.ndarray:
        """Prepare new rows as the fitted ones were, and return a label for each.

        Parameters
        ----------
        rows : path, table, data frame, matrix or sequence of texts
            A file or a data frame has the columns by name, among any others. A matrix has just
            those columns, in order, or all that a fitted matrix had. An empty text gets -1,
            and a row that is skipped for a gap -3. Unseen categories, and rows far outside the
            fitted ones, give a warning.
        """
        from gpuclust.files import formats

        check_predicts(self.estimator)
        if isinstance(rows, str | os.PathLike):
            rows = formats.read_table(rows)
        is_table = isinstance(rows, Table)
        prepared = self.preparation.apply(rows) if is_table else self._from_memory(rows)
        for warning in prepared.warnings:
            warnings.warn(warning, stacklevel=2)
        return self.label(prepared)

    def label(self, prepared: Prepared) -> np.ndarray:
        """Return a label for each row of the table that was `prepared`."""
        labels = to_host(self.estimator.predict(prepared.X))
        if self.anchors is not None and len(noise := np.flatnonzero(labels == NOISE)):
            labels[noise] = self._nearest_clusters(self.anchors, prepared.X[noise])
        return prepared.spread(labels)

    def _from_memory(self, rows: Any) -> Prepared:
        from gpuclust.files.matrices import MatrixTable
        from gpuclust.files.records import read_frame

        preparation, names = self.preparation, self.preparation.sources
        if names is not None and (own := column_names(rows)) is not None:
            rows = rows[[own[position(name, [*map(str, own)], "rows")] for name in names]]
            preparation = replace(preparation, n_columns=None)
            if preparation.text is None and not is_cudf(rows):
                return preparation.apply(read_frame(rows))
        if preparation.text is not None and preparation.representation is not None:
            points = preparation.representation.points(rows)
            return Prepared(points.X, [preparation.text], [], preparation, points)
        table = MatrixTable(Path("rows"), to_host(read_matrix(rows, "rows", sparse=True)))
        if names is not None and preparation.n_columns is None:
            if len(names) != len(table.names):
                raise InputError(
                    f"rows must have {len(names)} column(s), {listing(names)}, got "
                    f"{len(table.names)}. A data frame or a file may have more."
                )
            table.names = list(names)
        return preparation.apply(table)

    def _nearest_clusters(self, anchors: Anchors, X: Any) -> np.ndarray:
        members = np.flatnonzero(~is_noise(anchors.labels))
        blocks = [anchors.rows[members], X]
        is_sparse = any(map(sparse.issparse, blocks))
        rows = sparse.vstack([*map(sparse.csr_array, blocks)]) if is_sparse else np.vstack(blocks)
        labels = np.append(anchors.labels[members], np.full(X.shape[0], NOISE))
        return assign_noise_of(self.estimator, rows, labels)[len(members) :]
