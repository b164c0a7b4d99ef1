"""A strict stand-in for `cupy.ndarray`: NumPy computes, on memory that belongs to a card.

It refuses what CuPy refuses, and also what CuPy lets pass with an undefined or slow result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tests.emulator import allowed, memory
from tests.emulator.card import Card
from tests.emulator.cuda_api import DeviceHandle
from tests.emulator.meter import Work

_DLPACK_CUDA = 2


class DeviceArray:
    """An array on an emulated card. Like CuPy's, it has no `__index__`."""

    __slots__ = ("__weakref__", "_card", "_values")
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, card: Card, values: np.ndarray) -> None:
        self._card, self._values = card, values

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    nbytes = property(lambda self: self._values.nbytes)
    itemsize = property(lambda self: self._values.itemsize)
    strides = property(lambda self: self._values.strides)
    T = property(lambda self: self.transpose())
    device = property(lambda self: DeviceHandle(self._card, self._card.ordinal))

    @property
    def data(self) -> SimpleNamespace:
        address = self.__cuda_array_interface__["data"][0]
        return SimpleNamespace(ptr=address, memset_async=self._memset)

    def _memset(self, value: int, size: int) -> None:
        if size > self.nbytes or not self._values.flags.c_contiguous:
            raise ValueError("a memset must stay inside a contiguous array")
        _count(self._card, "memset", [])
        self._values.reshape(-1).view(np.uint8)[:size] = value

    @property
    def flags(self) -> "_Flags":
        return _Flags(self._values.flags.c_contiguous, self._values.flags.f_contiguous)

    def reshape(self, *shape: Any, order: Any = "C") -> "DeviceArray":
        return _computed(self._card, "copy", [self], self._values.reshape(*shape, order=order))

    def transpose(self, *axes: Any) -> "DeviceArray":
        return DeviceArray(self._card, self._values.transpose(*axes))

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator["DeviceArray"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"DeviceArray({self._values!r})"

    def __getitem__(self, index: Any) -> "DeviceArray":
        index = self._host_index(index)
        return _computed(self._card, "gather", [self, *index], self._values[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        index = self._host_index(index)
        if isinstance(value, list | tuple):
            raise TypeError("a device array cannot be assigned a host sequence")
        value = unwrap(value)
        if np.ndim(value) and any(_scatters(part) for part in index):
            self._refuse_duplicates(index)
        with np.errstate(all="ignore"):
            self._values[index] = value
        if any(isinstance(part, np.ndarray | list) for part in index):
            _count(self._card, "scatter", [self, *index])
        else:
            _count_assignment(self._card, self._values[index], value)

    def _host_index(self, index: Any) -> tuple[Any, ...]:
        parts = unwrap(index if isinstance(index, tuple) else (index,))
        if any(isinstance(part, np.ndarray) and part.dtype == bool for part in parts):
            self._card.synchronize()
        # With an ellipsis, NumPy gives a view of a single element as CuPy does.
        return parts if any(part is ... for part in parts) else (*parts, ...)

    def _refuse_duplicates(self, index: tuple[Any, ...]) -> None:
        targets = np.arange(self.size).reshape(self.shape)[index]
        if np.unique(targets).size < targets.size:
            raise IndexError("a scatter with duplicate indices has no defined winner on a GPU")

    # Copies between host and device.

    def get(
        self,
        stream: Any = None,
        order: Any = "C",
        out: np.ndarray | None = None,
        blocking: bool = True,
    ) -> np.ndarray:
        self._card.counters.bytes_to_host += self.nbytes
        if not self._values.flags.forc:
            _count(self._card, "copy", [self])
        if stream is not None and stream.queue is not self._card.queue:
            if stream.card is not self._card or not memory.is_pinned(out.ctypes.data):
                raise ValueError("a copy on the side needs pinned memory and a stream of this card")
            if memory.may_be_written(self._values):
                raise ValueError("a copy on the side may overtake launches that write this memory")
            self._card.counters.side_bytes += self.nbytes
        if blocking:
            self._card.synchronize(stream and stream.queue)
        if out is None:
            return self._values.copy(order)
        self._require_twin(out)
        if not out.flags.forc:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        out[...] = self._values
        return out

    def set(self, arr: np.ndarray, stream: Any = None) -> None:
        self._require_twin(arr)
        if not self._values.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        self._card.counters.bytes_to_device += self.nbytes
        if stream is None or stream.queue is self._card.queue:
            self._values[...] = arr
            return
        if stream.card is not self._card or not memory.is_pinned(arr.ctypes.data):
            raise ValueError("a copy on the side needs pinned memory and a stream of this card")
        if memory.may_be_in_use(self._values):
            raise ValueError("a copy on the side may overtake launches that use this memory")
        self._card.counters.side_bytes += self.nbytes
        stream.queue.copies.append(lambda: np.copyto(self._values, arr))

    def _require_twin(self, host: np.ndarray) -> None:
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"the host side must be a NumPy array of {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(
                f"Shape mismatch: {host.shape} on the host, {self.shape} on the device"
            )

    def item(self) -> Any:
        return self.get().item()

    def tolist(self) -> Any:
        return self.get().tolist()

    def __bool__(self) -> bool:
        return bool(self.get())

    def __int__(self) -> int:
        return int(self.get())

    def __float__(self) -> float:
        return float(self.get())

    def __format__(self, spec: str) -> str:
        return format(self.get(), spec)

    # Protocols.

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._values.__array_interface__

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._card.ordinal

    def __dlpack__(self, **options: Any) -> "Capsule":
        return Capsule(self)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_function__(self, *args: Any) -> Any:
        return NotImplemented

    def __copy__(self) -> "DeviceArray":
        return to_device(self._card, self._values.copy())

    def __deepcopy__(self, memo: Any) -> "DeviceArray":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a pickled device array could not be loaded without a GPU")


class Capsule(NamedTuple):
    """What `__dlpack__` returns. Only the stand-in's `from_dlpack` can open it."""

    array: DeviceArray


class _Flags(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool


def to_device(card: Card, result: Any, order: str = "C") -> Any:
    """Wrap what NumPy returned. Views stay views, and scalars become 0-d arrays."""
    if result is None:
        return None
    if isinstance(result, tuple):
        return tuple(to_device(card, part) for part in result)
    if memory.is_on_device(result):
        return DeviceArray(card, result)
    result = np.asarray(result)
    values = memory.allocate(card, result.shape, result.dtype, order)
    values[...] = result
    return DeviceArray(card, values)


def _count(card: Card, name: str, operands: Iterable[Any]) -> None:
    card.refuse_in_capture(name)
    arrays = [part for part in operands if isinstance(part, DeviceArray | np.ndarray)]
    card.counters.operations[name, *(part.dtype.name for part in arrays)] += 1
    if card.metered:
        copies = name in ("copy", "fill", "gather", "scatter", "take")
        doubles = [part.size for part in arrays if part.dtype == np.float64 and not copies]
        work = Work(float64=max(doubles, default=0), bytes=sum(part.nbytes for part in arrays))
        card.counters.work.append(("cupy", work))


def _count_assignment(card: Card, target: np.ndarray, value: Any) -> None:
    """CuPy needs no kernel to zero contiguous memory, or to copy it unchanged."""
    if not isinstance(value, np.ndarray):
        plain = target.flags.c_contiguous and value == 0
        _count(card, *(("memset", []) if plain else ("fill", [target])))
    elif (value.dtype, value.shape) == (target.dtype, target.shape) and (
        target.flags.c_contiguous and value.flags.c_contiguous
    ):
        _count(card, "memcpy", [])
    else:
        _count(card, "copy", [value, target])


def _computed(card: Card, name: str, operands: Sequence[Any], result: Any, order: str = "C") -> Any:
    """Wrap a result, and count an operation unless it is a view."""
    if not memory.is_on_device(result):
        _count(card, name, [*operands, result])
    return to_device(card, result, order)


def unwrap(value: Any) -> Any:
    """Replace device arrays by their values, and refuse host arrays."""
    if isinstance(value, DeviceArray):
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray: move it to the device first")
    if isinstance(value, tuple | list):
        return type(value)(unwrap(part) for part in value)
    return value


def compute(card: Card, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Apply a NumPy function to device arrays. A GPU raises no floating-point warnings."""
    for operand in args:
        if isinstance(operand, DeviceArray):
            operand._card.require_current()
    with np.errstate(all="ignore"):
        result = function(*unwrap(args), **{name: unwrap(v) for name, v in kwargs.items()})
    name = function.__name__.strip("_")
    if name == "fill":
        _count_assignment(card, *unwrap(args))
        return None
    for operand in (*args, kwargs.get("out")):
        if isinstance(operand, DeviceArray) and operand._values is result:
            if operand is kwargs.get("out") or function.__name__.startswith("__i"):
                _count(card, name, args)
            return operand
    order = "F" if isinstance(result, np.ndarray) and result.flags.fnc else "C"
    return _computed(card, name, args, result, order)


def call_allowed(
    card: Card,
    function: Callable[..., Any],
    parameters: list[str],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Call a function or method of NumPy, provided that CuPy would take the same arguments."""
    name = function.__name__
    if len(args) > len(parameters) or not kwargs.keys() <= set(parameters):
        raise TypeError(f"the emulated {name} takes only: {', '.join(parameters)}")
    given = dict(zip(parameters, args, strict=False)) | kwargs
    for parameter in allowed.HOST_PARAMETERS:
        if isinstance(given.get(parameter), DeviceArray):
            raise TypeError(f"{name}: {parameter} cannot be a device array")
    if name in ("sort", "argsort"):
        if kwargs.get("kind") not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        kwargs = kwargs | {"kind": "stable"}
    if name in allowed.SYNCHRONIZING or (name == "where" and len(args) == 1):
        card.synchronize()
    return compute(card, function, *args, **kwargs)


def _scatters(part: Any) -> bool:
    return isinstance(part, list) or (isinstance(part, np.ndarray) and part.dtype != bool)


def _method(name: str) -> Callable[..., Any]:
    function, parameters = getattr(np.ndarray, name), ["self", *allowed.METHODS[name].split()]
    return lambda self, *args, **kwargs: call_allowed(
        self._card, function, parameters, (self, *args), kwargs
    )


def _operator(name: str) -> Callable[..., Any]:
    function = getattr(np.ndarray, name)

    def apply(self: DeviceArray, *other: Any) -> Any:
        if other and not isinstance(other[0], DeviceArray | np.ndarray | np.generic | int | float):
            return NotImplemented
        return compute(self._card, function, self, *other)

    return apply


def _add_methods() -> None:
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
    bitwise = ("and", "or", "xor", "lshift", "rshift")
    operators = [form + name for name in (*arithmetic, *bitwise) for form in ("", "r", "i")]
    for name in (*operators, "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
        setattr(DeviceArray, f"__{name}__", _operator(f"__{name}__"))
    for name in allowed.METHODS:
        setattr(DeviceArray, name, _method(name))


_add_methods()
