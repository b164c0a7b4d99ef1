"""How a fitted object maps to a stored record, and the checks on the way back."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust.inputs.parameters import InputError

_OF_THE_MACHINE = "device n_jobs memory cache"


class Field(NamedTuple):
    """A stored result: the attribute that holds it, and what a valid one looks like."""

    attribute: str
    """A dotted name is a field of one of the schema's `parts`."""
    kind: type | str
    """A Python type, or for an array one of "integers", "floats" and "rows", which may be CSR."""
    shape: str | None = None
    """One character for each axis: a digit, or a letter that has one size in the whole record.
    For an int, the letter that it gives a size to."""
    optional: bool = False
    """Whether it may be None or absent."""
    below: str | None = None
    """For indices, the letter of the axis that they index. Compiled code does not check them."""
    least: int = 0


class Schema(NamedTuple):
    """Everything that is stored of one class."""

    cls: type
    results: Mapping[str, Field]
    parts: Mapping[str, type] = MappingProxyType({})
    finish: Callable[[Any], None] | None = None
    """Sets derived attributes after loading, and checks that the results agree with each other."""
    former: Mapping[str, Any] = MappingProxyType({})
    """The values of parameters that files of earlier releases lack."""
    unstored: str = ""
    """Parameters that are left out besides those of the machine, separated by spaces."""

    @property
    def parameters(self) -> list[str]:
        """The stored parameters, which are all others of the constructor."""
        left_out = f"{_OF_THE_MACHINE} {self.unstored}".split()
        return [name for name in inspect.signature(self.cls).parameters if name not in left_out]


def to_record(schemas: Mapping[str, Schema], fitted: Any) -> dict[str, Any]:
    """Return the kind, parameters and results of an object whose very class has a schema."""
    kind = next((kind for kind, known in schemas.items() if known.cls is type(fitted)), None)
    if kind is None:
        names = ", ".join(schema.cls.__name__ for schema in schemas.values())
        raise InputError(
            f"Cannot save a {type(fitted).__module__}.{type(fitted).__name__}: a model file holds "
            f"no code. Use one of gpuclust's own {names}."
        )
    schema = schemas[kind]
    parameters = {name: getattr(fitted, name) for name in schema.parameters}
    results = {
        name: attrgetter(field.attribute)(fitted)
        for name, field in schema.results.items()
        if hasattr(fitted, field.attribute.partition(".")[0])
    }
    return {"kind": kind, "parameters": parameters, "results": results}


def from_record(schemas: Mapping[str, Schema], record: Mapping[str, Any], **local: Any) -> Any:
    """Undo `to_record`. `local` sets those of the machine's parameters that the class takes."""
    schema, results = schemas[record["kind"]], record["results"]
    parameters = {**schema.former, **record["parameters"]}
    check_names(parameters, *schema.parameters)
    fitted = schema.cls(**parameters)
    fitted.set_params(**{name: value for name, value in local.items() if hasattr(fitted, name)})
    require(not (unknown := results.keys() - schema.results.keys()), f"{unknown} is unknown")
    sizes: dict[str, int] = {}
    parts: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, field in schema.results.items():
        if field.optional and name not in results:
            continue
        check_field(name, results[name], field, sizes)
        owner, _, inner = field.attribute.partition(".")
        if inner:
            parts[owner][inner] = results[name]
        else:
            setattr(fitted, owner, results[name])
    for owner, values in parts.items():
        setattr(fitted, owner, schema.parts[owner](**values))
    if schema.finish is not None:
        schema.finish(fitted)
    return fitted


def check_names(stored: Mapping[str, Any], *names: str) -> None:
    """Refuse a record unless it has exactly these names."""
    odd = sorted(stored.keys() ^ set(names))
    require(not odd, f"{', '.join(odd)} is missing or unknown")


def check_field(name: str, value: Any, field: Field, sizes: dict[str, int]) -> None:
    """Refuse a value that does not fit `field` and the `sizes` seen so far, and add to those."""
    if value is None and field.optional:
        return
    if isinstance(field.kind, str):
        classes = np.ndarray | csr_array if field.kind == "rows" else np.ndarray
        kinds = {"integers": "i", "floats": "f", "rows": "biuf"}[field.kind]
        fits = isinstance(value, classes) and value.dtype.kind in kinds
        require(fits, f"{name} is no array of {field.kind}")
        shape = value.shape
    else:
        fits = isinstance(value, field.kind) or (field.kind is float and isinstance(value, int))
        require(fits, f"{name} is no {field.kind.__name__}")
        shape = (len(value) if isinstance(value, list) else value,)
    if field.shape is not None:
        require(len(shape) == len(field.shape), f"{name} has the wrong shape, {shape}")
        for axis, size in zip(field.shape, shape, strict=True):
            expected = int(axis) if axis.isdigit() else sizes.setdefault(axis, size)
            require(size == expected, f"{name} has a length of {size} where {expected} belongs")
    if field.below is not None and value.size:
        inside = field.least <= value.min() and value.max() < sizes[field.below]
        require(inside, f"{name} has values out of range")


def require(holds: Any, otherwise: str) -> None:
    """Refuse a record unless something `holds`."""
    if not holds:
        raise ValueError(otherwise)
