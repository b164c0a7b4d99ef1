"""Fitted models in one versioned file, without pickle. `docs/models.md` specifies the format.

    save(KMeans(8).fit(X), "topics.gpuclust")
    labels = load("topics.gpuclust").predict(new_rows)

A model passes through three forms. `_estimators` and `_preparation` list, as a `_schema.Schema` for
each class, the name and shape under which each result is stored. `_values` turns such records into
JSON and numeric arrays, which `_archive` keeps in a ZIP file. A file can only choose among those
schemas and kinds of value, so it cannot name any code to run.
Stored names never change. Parameters go by the constructor's names, so a new one needs a `former`
value in its schema. When an attribute is renamed, change the right side of its schema. When
a stored value changes its meaning or a new one is needed, raise `_archive.VERSION`, convert older
records in `_saving._migrate`, and add saved files of the new version to those of the tests.
"""

from gpuclust.models._archive import ModelFileError
from gpuclust.models._estimators import check_predicts
from gpuclust.models._prepared import Anchors, PreparedModel
from gpuclust.models._saving import load, save

__all__ = ["Anchors", "ModelFileError", "PreparedModel", "check_predicts", "load", "save"]
