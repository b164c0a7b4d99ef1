"""Compare representations and clustering methods on one table, and report the result.

    result = study(texts, truth, embed=["tfidf", "minilm"], reduce="umap")
    result.save("report.html")

A view is one representation of the rows, and a run is one method on one view. `_study` builds the
views and scores the runs, which `_findings` holds. `_units` scales the columns. `_methods` tunes
DBSCAN, HDBSCAN and k-means and runs AutoCluster, and is never given the truth. `_verdict` puts the
outcome into words. `_results` writes the page that `_page` assembles from `gpuclust.profiles` and
`_figures`, which needs the extra `study`.
"""

from gpuclust.study._results import Run, Study, View
from gpuclust.study._study import study

__all__ = ["Run", "Study", "View", "study"]
