"""Records of earlier versions of the format, brought to the present one."""

from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS


def migrate(records: dict[str, Any], version: int) -> None:
    """Change the decoded records of a file in place, so that its model predicts as it did."""
    if version < 2:
        _from_version_1(records)


def _from_version_1(records: dict[str, Any]) -> None:
    representation = records["preparation"] and records["preparation"]["representation"]
    if embedder := representation and representation["embedder"]:
        embedder["results"]["unicode_rules"] = False
        if embedder["kind"] == "tfidf":
            given = embedder["parameters"]["stop_words"]
            stop_words = ENGLISH_STOP_WORDS if given == "english" else given or ()
            embedder["results"]["stop_words"] = sorted(stop_words)
