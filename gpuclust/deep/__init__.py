"""Clustering in a learned embedding. It needs PyTorch, which the extra `deep` installs.

`_dec` is the estimator, and imports without PyTorch. `_network` holds the layers and `_training`
the two phases that fit them. Both import PyTorch, so the estimator loads them only when it runs.
"""
