"""Lets BERTopic take probabilities from our HDBSCAN.

BERTopic asks for soft membership only if the model is the `hdbscan` package's or cuML's, and has no
way to register another. From any other model it takes `probabilities_`, one number for each
document, which `reduce_outliers` mistakes for a row of topics: every outlier goes to topic 0. So
the two functions through which it asks are wrapped. Other libraries' models pass straight through.
"""

import sys
import warnings
from typing import Any

_ASKED = {
    "approximate_predict": "approximate_predict",
    "membership_vector": "membership_vectors",
    "all_points_membership_vectors": "membership_vectors",
}


def introduce_to_bertopic(ours: type) -> None:
    """Make BERTopic, if it is imported, call the methods of the models of this class."""
    bertopic: Any = sys.modules.get("bertopic._bertopic")
    if bertopic is None or hasattr(bertopic, "_knows_gpuclust"):
        return
    bertopic._knows_gpuclust = True
    try:
        supports, delegates = bertopic.is_supported_hdbscan, bertopic.hdbscan_delegator
    except AttributeError:
        warnings.warn(
            "This release of BERTopic cannot be made to ask gpuclust.HDBSCAN for soft membership, "
            'so reduce_outliers(strategy="probabilities") may be wrong. Run the script with '
            "python -m gpuclust.accel and the hdbscan package's names instead.",
            RuntimeWarning,
            stacklevel=3,
        )
        return

    def is_supported_hdbscan(model: Any) -> bool:
        return isinstance(model, ours) or supports(model)

    def hdbscan_delegator(model: Any, func: str, embeddings: Any = None) -> Any:
        if isinstance(model, ours):
            return getattr(model, _ASKED[func])(embeddings)
        return delegates(model, func, embeddings)

    bertopic.is_supported_hdbscan = is_supported_hdbscan
    bertopic.hdbscan_delegator = hdbscan_delegator
