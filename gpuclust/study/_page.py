"""The report as one HTML page. All text passes through `_tag`, which escapes it."""

import base64
import math
from collections.abc import Iterable
from html import escape

import numpy as np

from gpuclust import __version__, progress
from gpuclust.inputs.extras import import_extra
from gpuclust.profiles import Description
from gpuclust.study._findings import Findings, Run, View
from gpuclust.tuning import EpsSuggestion

import_extra("matplotlib", "study", "A study's report")

from gpuclust.study import _figures  # noqa: E402

_MOST_CLUSTERS = 40
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d232b; background: #fff;
       max-width: 75rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccd3db }
.verdict { background: #f1f5fa; border-left: 4px solid #1f77b4; padding: .25rem 1.25rem }
.verdict p:first-child { font-size: 1.2rem; font-weight: 600 }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: .875rem }
th, td { text-align: left; vertical-align: top; padding: .3rem .6rem;
         border-bottom: 1px solid #e3e7ec }
.scores :is(th, td):nth-child(n+4) { text-align: right; font-variant-numeric: tabular-nums }
.best { background: #e5f3e5; font-weight: 600 }
.degenerate, figcaption, .aside { color: #66707c }
figcaption, .aside { font-size: .875rem }
figure { margin: 1.25rem 0 } img { max-width: 100% }
.clusters li { min-width: 5rem }
td ul { margin: 0; padding-left: 1rem } summary { cursor: pointer; padding: .3rem 0 }
"""
_READING = (
    "Green marks the best; grey runs gave nine rows in ten one label. Noise counts as one cluster "
    "in every score. Silhouettes are measured before any reduction, and compare only within one "
    "embedding. Seconds include the search for parameters, but not the representation."
)
_READING_TRUTH = " V-measure and purity rise with the number of clusters; adjusted Rand does not."


class _Html(str):
    """Markup that is not to be escaped again."""


def page(study: Findings, title: str) -> str:
    """Return the whole document."""
    projections = [
        _figures.project(study, study.views[i])
        for i, _ in progress.slices("drawing maps", len(study.views), 1)
    ]
    body = [_tag("h1", title), _tag("div", *(_tag("p", p) for p in study.verdict), css="verdict")]
    body += [_tag("h2", "Scores"), _scores(study)]
    body += [_tag("p", _READING + _READING_TRUTH * (study.truth is not None), css="aside")]
    body += [_tag("ul", *(_tag("li", note) for note in study.notes), css="aside")]
    sections = []
    for view, projection in zip(study.views, projections, strict=True):
        described = [(run, study.describe(run)) for run in view.runs]
        for run, description in described:
            if study.is_best(run):
                picture = _figures.maps(study, projection, [(run, description)])
                body += [_tag("h2", f"Best: {run.method} on {view.name}")]
                body.append(_figure(picture, "Map of a best run", projection.caption))
                body.append(_clusters(study, run, description))
        sections += _section(study, view, projection, described)
    made_by = _tag("p", f"Made by gpuclust {__version__}, seed {study.random_state}.", css="aside")
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{_tag('title', title)}<style>{_STYLE}</style></head>\n"
        f"{_tag('body', *body, *sections, made_by)}</html>\n"
    )


def _scores(study: Findings) -> _Html:
    headings, *cells = study.cells()
    kinds = ["best" if study.is_best(r) else "degenerate" * r.is_degenerate for r in study.runs]
    return _table(headings, zip(cells, kinds, strict=True), "scores")


def _section(
    study: Findings,
    view: View,
    projection: _figures.Projection,
    described: list[tuple[Run, Description]],
) -> list[_Html]:
    n, width = view.points.X.shape
    facts = f"{n:,} rows in {width:,} dimensions, under the {view.metric} metric."
    facts += f" Made in {view.seconds:.1f} s."
    if not math.isnan(view.anisotropy):
        facts += f" Anisotropy, the mean cosine between two rows, is {view.anisotropy:z.3f}."
    doubts = [(run.method, run.advice.diagnosis) for run in view.runs if run.advice]
    for run in view.runs:
        if isinstance(run.advice, EpsSuggestion):
            doubts += [(run.method, note) for note in run.advice.notes]
    curves = "DBSCAN's k-distance curve, and the elbow and silhouettes of k-means."
    return [
        _tag("h2", view.name),
        _tag("p", facts),
        _figure(_figures.tuning(view), "k-distance and elbow plots", curves),
        *(_tag("p", _tag("b", f"{method}: "), doubt) for method, doubt in doubts if doubt),
        _figure(
            _figures.maps(study, projection, described), "Maps of the rows", projection.caption
        ),
        *(
            _tag(
                "details",
                _tag("summary", f"The clusters of {run.method} ({run.n_clusters})"),
                _clusters(study, run, description),
            )
            for run, description in described
            if run.n_clusters
        ),
    ]


def _clusters(study: Findings, run: Run, description: Description) -> _Html:
    classes = slice(0 if study.truth is None else 1)
    traits = "Stands out by" if study.texts is None else "Top terms"
    quoted = "Typical rows" + ", counting from 0" * (study.texts is None)
    headings = ["Cluster", "Rows", *["Commonest class"][classes], traits, quoted]
    rows = []
    for found in description.clusters(_MOST_CLUSTERS):
        typical = found.examples or [f"row {row}" for row in found.typical_rows]
        examples = _tag("ul", *(_tag("li", _tag("bdi", text)) for text in typical))
        known = [] if study.truth is None else [_commonest(study.truth[run.labels == found.label])]
        rows.append(([str(found.label), f"{found.size:,}", *known, found.summary, examples], ""))
    table = _table(headings, rows, "clusters")
    if run.n_clusters <= _MOST_CLUSTERS:
        return table
    return _tag("div", table, _tag("p", f"Only the {_MOST_CLUSTERS} largest.", css="aside"))


def _commonest(truth: np.ndarray) -> str:
    classes, counts = np.unique(truth, return_counts=True)
    return f"{classes[counts.argmax()]} ({counts.max() / len(truth):.0%})"


def _table(headings: list[str], rows: Iterable[tuple[list[str], str]], css: str = "") -> _Html:
    head = _tag("thead", _tag("tr", *(_tag("th", heading) for heading in headings)))
    lines = (_tag("tr", *(_tag("td", cell) for cell in cells), css=kind) for cells, kind in rows)
    return _tag("div", _tag("table", head, _tag("tbody", *lines), css=css), css="wide")


def _figure(png: bytes, name: str, caption: str) -> _Html:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    image = _Html(f'<img alt="{escape(name)}" src="{source}">')
    return _tag("figure", image, _tag("figcaption", caption))


def _tag(name: str, *children: str, css: str = "") -> _Html:
    inner = "".join(child if isinstance(child, _Html) else escape(child) for child in children)
    opening = f'{name} class="{css}"' if css else name
    return _Html(f"<{opening}>{inner}</{name}>")
