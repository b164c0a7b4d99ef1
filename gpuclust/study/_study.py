"""Builds each view of the rows, runs every method on it, and scores the runs."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from gpuclust.files.preparation import Preparation, Prepared
from gpuclust.files.scaling import SCALES
from gpuclust.inputs.arrays import column_names
from gpuclust.inputs.parameters import InputError, check_choice, check_flag, check_integer
from gpuclust.metrics._external import usual_scores
from gpuclust.metrics._labels import named_labels
from gpuclust.reduction import METHODS, host_rows
from gpuclust.study import _methods, _units, _verdict
from gpuclust.study._findings import EXTERNAL
from gpuclust.study._results import Run, Study, View
from gpuclust.text import CommonDirectionRemover, Embedder, Representation, anisotropy, embedder
from gpuclust.text._cache import Cache
from gpuclust.text._embedder import read_texts
from gpuclust.tuning._silhouettes import silhouettes

_FEWEST_ROWS = 12
_NARROWEST_EMBEDDING = 32


def study(
    X: Any,
    truth: Any = None,
    *,
    embed: str | Embedder | Sequence[str | Embedder] | None = None,
    reduce: str | Sequence[str] | None = None,
    n_components: int | None = None,
    center: bool = False,
    remove_components: int = 0,
    assign_noise: bool = False,
    scale: str | None = "auto",
    metric: str | None = None,
    k: Iterable[int] | None = None,
    columns: Sequence[str] | None = None,
    text: Any = None,
    cache: Cache = True,
    random_state: int = 0,
    device: str = "auto",
) -> Study:
    """Compare tuned DBSCAN, HDBSCAN and k-means, and `AutoCluster`, on each representation.

    Parameters
    ----------
    X : sequence of texts if there is `embed`, else array-like or sparse matrix
        Or the result of `Preparation.fit`, which decides the columns, their scale and the places.
        Labels and `truth` are then for the rows that it did not skip.
    truth : array-like of shape (n_samples,), default=None
        Known classes. They score and rank the finished runs, and choose no parameter.
    embed : name, embedder or a list of them, default=None
        See `gpuclust.text.embedder`.
    reduce : {"pca", "umap", "tsne"} or a list of them, default=None
        Each representation is tried as it is, and after each of these.
    n_components, cache, random_state, device
        As in `gpuclust.text.Representation`.
    center, remove_components
        Likewise, but sparse representations are left as they are.
    assign_noise : bool, default=False
        Adds a run for DBSCAN and for HDBSCAN with the noise given to the nearest cluster.
    scale : {"auto", "standard", "minmax", "robust"} or None, default="auto"
        As in `gpuclust.files.preparation.Preparation`. "auto" standardises columns in unlike
        units, and None leaves them raw. Radii in the result are distances between scaled rows.
    metric : str, default=None
        None means cosine for texts, else Euclidean. "haversine" takes places in radians.
    k : iterable of int, default=None
        The numbers of clusters that k-means tries. None means 2 to 20, and more where the sum of
        squares bends later, as in `gpuclust.tuning.choose_k`.
    columns : list of str, default=None
        Names for the columns of a matrix, by default those of a data frame.
    text : sequence of texts, default=None
        Describes the clusters of a matrix, which is taken for the texts' embeddings. From 32
        columns on, the metric then defaults to cosine.
    """
    # Everything is checked first: embedding may take minutes, or cost money.
    shared: dict[str, Any] = {"cache": cache, "random_state": random_state, "device": device}
    embedders: list[Any] = [(name, _embedder(name, shared)) for name in _listed(embed)]
    reductions = [check_choice("reduce", name, METHODS) for name in _listed(reduce)]
    removed = check_integer("remove_components", remove_components, 0)
    remover = CommonDirectionRemover(removed) if center or removed else None
    check_flag("assign_noise", assign_noise)
    given = X if isinstance(X, Prepared) else None
    rows = X if given is None else given.X
    rows = np.array(read_texts(rows), object) if embedders else _matrix(rows)
    is_embedded = embedders or (text is not None and rows.shape[1] >= _NARROWEST_EMBEDDING)
    metric = (given and given.metric) or metric or ("cosine" if is_embedded else "euclidean")
    k = None if k is None else list(k)
    if metric == "precomputed" or (metric == "haversine" and (reductions or remover or embedders)):
        raise InputError(f"A study needs rows that suit metric={metric!r} as they are.")
    if n_components is not None and not reductions:
        raise InputError("n_components (--components) needs reduce (--reduce), such as umap.")
    forced = scale is not None and check_choice("scale", scale, SCALES) != "auto"
    if forced and (embedders or metric == "haversine"):
        raise InputError(f"scale={scale!r} applies to columns, not to texts or places.")
    _check_enough(n := rows.shape[0])
    if truth is not None:
        truth = named_labels(truth, "truth", n)
    named = column_names(X) if columns is None else columns
    names = None if named is None else [str(name) for name in named]
    if given is not None:
        source, names = given._replace(X=rows), given.coordinates
    elif embedders:
        source = Prepared(rows, ["text"], [], Preparation(text="text"))
    else:
        source = _units.prepare(rows, names, scale, metric)
    texts = _texts(source, rows if text is None and embedders else text)

    views = []
    plain = "places" if metric == "haversine" else "embeddings" if is_embedded else "columns"
    for name, model in embedders or [(plain, None)]:
        base = _base_view(_name_of(name), model, source.X, remover, metric, shared)
        _check_enough(base.points.X.shape[0])
        for view in [base, *(_reduced(base, how, n_components, shared) for how in reductions)]:
            points = view.points.X
            fits = [fit(points, view.metric, device) for fit in (_methods.dbscan, _methods.hdbscan)]
            if assign_noise:
                fits += [_methods.without_noise(fit, points, view.metric, device) for fit in fits]
            fits.append(_methods.kmeans(points, view.metric, k, random_state, device))
            fits += _methods.auto(points, view.metric, random_state, device)
            view.runs = _scored(fits, view, base, truth, device)
            views.append(view)
    best = _verdict.picks(views, truth is not None)
    return Study(
        views=views,
        best=best,
        verdict=_verdict.paragraphs(views, truth, _units.caveat(source, best, metric, device)),
        notes=[*_units.notes(source), *_verdict.notes(views)],
        truth=truth,
        texts=texts,
        columns=names,
        random_state=random_state,
        device=device,
        source=source,
    )


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(dict.fromkeys(value)) if isinstance(value, list | tuple) else [value]


def _embedder(name: Any, shared: dict[str, Any]) -> Embedder:
    return name if isinstance(name, Embedder) else embedder(name, **shared)


def _name_of(model: Any) -> str:
    return " ".join(str(model).split())


def _matrix(X: Any) -> Any:
    is_column = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    if is_column and isinstance(next(iter(X), None), str):
        raise InputError("X holds texts. Say how to embed them, as in embed='tfidf'.")
    return host_rows(X)


def _texts(source: Prepared, text: Any) -> list[str] | None:
    if text is None:
        return None
    if len(texts := read_texts(text)) != (n := len(source.kept)):
        raise InputError(f"text has {len(texts):,} texts, but X has {n:,} rows.")
    return texts


def _check_enough(n: int) -> None:
    if n < _FEWEST_ROWS:
        raise InputError(f"A study needs at least {_FEWEST_ROWS} rows to cluster, got {n}.")


def _base_view(
    name: str,
    model: Embedder | None,
    rows: Any,
    remover: CommonDirectionRemover | None,
    metric: str,
    shared: dict[str, Any],
) -> View:
    start, steps = time.perf_counter(), Representation(model, **shared)
    points = steps.fit_points(rows)
    if remover is not None and not sparse.issparse(points.X):
        steps.set_params(center=True, remove_components=remover.n_components)
        steps.remover_ = fitted = clone(remover)
        points = points._replace(X=fitted.fit_transform(points.X))
        name += f" - top {remover.n_components}" if remover.n_components else " centred"
    seconds = time.perf_counter() - start
    cone = anisotropy(points.X) if metric == "cosine" else math.nan
    used = steps if steps.embedder_ or steps.remover_ else None
    return View(name, name, points, metric, seconds, cone, steps=used)


def _reduced(base: View, method: str, n_components: int | None, shared: dict[str, Any]) -> View:
    start = time.perf_counter()
    steps = Representation(reduce=method, n_components=n_components, metric=base.metric, **shared)
    points = base.points._replace(X=steps.fit_points(base.points.X).X)
    if base.steps is not None:  # which are fitted, and may have cost money
        for name in ("embed", "embedder_", "center", "remove_components", "remover_"):
            setattr(steps, name, getattr(base.steps, name))
    metric, seconds = steps.suited_metric or base.metric, time.perf_counter() - start
    return View(f"{base.name} + {method}", base.name, points, metric, seconds, steps=steps)


def _scored(
    fits: list[_methods.Fit], view: View, base: View, truth: np.ndarray | None, device: str
) -> list[Run]:
    """Score each fit. Silhouettes use the unreduced rows, as a reduction flatters its clusters."""
    labellings, runs = [fit.labels for fit in fits], []
    options, unknown = {"metric": base.metric, "device": device}, dict.fromkeys(EXTERNAL, math.nan)
    with_noise, without = (
        silhouettes(base.points.X, labellings, _methods.SCORED_ROWS, noise=noise, **options)[0]
        for noise in ("cluster", "exclude")
    )
    for fit, silhouette, of_clustered in zip(fits, with_noise, without, strict=True):
        labels = view.points.spread(fit.labels)
        scores = unknown if truth is None else usual_scores(truth, labels, device)
        run = Run(
            view.name,
            **fit._replace(labels=labels)._asdict(),
            n_clusters=len(np.unique(labels[labels >= 0])),
            noise_share=float(np.mean(labels < 0)),
            silhouette=silhouette,
            merit=_methods.merit(of_clustered, labels),
            **scores,
        )
        runs.append(run)
    return runs
