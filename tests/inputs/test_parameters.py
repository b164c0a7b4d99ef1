"""The constructor that estimators get from their fields."""

import inspect
from dataclasses import KW_ONLY, field, is_dataclass

from sklearn.base import BaseEstimator, clone

from gpuclust.inputs.parameters import stores_parameters


@stores_parameters
class Model(BaseEstimator):
    size: int = 2
    _: KW_ONLY
    device: str = "auto"

    labels_: list = field(init=False)


def test_fields_become_the_parameters_and_nothing_else_is_set():
    assert str(inspect.signature(Model)) == "(size: int = 2, *, device: str = 'auto') -> None"
    assert vars(clone(Model(3))) == {"size": 3, "device": "auto"}
    assert not hasattr(Model(), "labels_")


def test_an_estimator_is_no_dataclass_to_other_libraries():
    assert not is_dataclass(Model)
    assert repr(Model(3)) == "Model(size=3)"
    assert len({Model(), Model()}) == 2
