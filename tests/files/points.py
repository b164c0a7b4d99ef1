"""The points of a table, as the commands read them."""

from gpuclust.files.preparation import Preparation


def points(table, columns=None, reserved=None):
    return Preparation(columns and tuple(columns)).fit(table, reserved)
