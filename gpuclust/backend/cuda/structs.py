"""Packs arguments into the structs that `kernels/` declares, checking each against its member.

CuPy checks nothing about a kernel's arguments. Here the C++ declaration is the signature: a
missing or unknown name, a wrong dtype, a strided array or an integer out of range raises. Template
types are deduced from the values, and template numbers are passed by name like members.
"""

import struct
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.cuda.sources import Member, declarations

_CODES = {
    "bool": "?",
    "unsigned char": "B",
    "unsigned short": "H",
    "int": "i",
    "unsigned": "I",
    "long long": "q",
    "unsigned long long": "Q",
    "float": "f",
    "double": "d",
}
_TYPE_OF = {np.dtype(code): name for name, code in _CODES.items()}


class _Packing(NamedTuple):
    type: str
    packer: struct.Struct
    alignment: int
    # For each member: its place, whether it is a pointer, and its dtype or struct type.
    members: dict[str, tuple[int, bool, Any]]


class Struct:
    """A value of a C++ struct. It keeps alive the memory that `data` points to."""

    __slots__ = ("_items", "_packing", "_values", "data", "type")

    def __init__(self, packing: _Packing, items: list[Any], values: list[Any]) -> None:
        self._packing, self._items, self._values = packing, items, values
        self.type = packing.type
        self.data = packing.packer.pack(*items)

    def but(self, **changes: Any) -> "Struct":
        """Return a copy with other values of the same types. In a hot loop this beats `pack`."""
        items, values = self._items.copy(), self._values.copy()
        for name, value in changes.items():
            place, is_pointer, expected = self._packing.members[name]
            items[place], kind = _item(self.type, name, is_pointer, value)
            if kind != expected:
                raise TypeError(f"{self.type}.{name} cannot change from {expected} to {kind}")
            values[place] = value
        return Struct(self._packing, items, values)


class HostBuffer:
    """Pinned host memory that a kernel can write, which spares a small result its own copy.

    It passes for a device array as a pointer member. Read `values` once the kernel has finished.
    """

    def __init__(self, cupy: Any, size: int, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        pinned = cupy.cuda.alloc_pinned_memory(size * self.dtype.itemsize)
        self.values = np.frombuffer(pinned, self.dtype, size)
        self.flags = self.values.flags
        self.data = SimpleNamespace(ptr=self.values.ctypes.data)


def pack(struct_name: str, /, **members: Any) -> Struct:
    """Return a struct with these members. None is a null pointer."""
    kinds, items, values = [], [], []
    for _, is_pointer, name in declarations()[struct_name].members:
        if name not in members:
            raise TypeError(f"{struct_name} needs {name}")
        value = members.pop(name)
        item, kind = _item(struct_name, name, is_pointer, value)
        kinds.append(kind)
        items.append(item)
        values.append(value)
    return Struct(_packing(struct_name, tuple(kinds), tuple(members.items())), items, values)


def _item(struct_name: str, name: str, is_pointer: bool, value: Any) -> tuple[Any, Any]:
    """Return what is packed for a value, and its dtype or struct type if it has one."""
    if is_pointer:
        if value is None:
            return 0, None
        if isinstance(value, np.ndarray) or not value.flags.c_contiguous:
            raise TypeError(f"{struct_name}.{name} needs a C-contiguous device array")
        return value.data.ptr, value.dtype
    if type(value) is Struct:
        return value.data, (value.type, len(value.data), value._packing.alignment)
    return value, None


@cache
def _packing(
    struct_name: str, kinds: tuple[Any, ...], numbers: tuple[tuple[str, Any], ...]
) -> _Packing:
    """Check the members' types, and lay them out as C++ does: aligned, and never empty."""
    declaration = declarations()[struct_name]
    deduced: dict[str, str] = {}
    text, widest = "<", 1
    for member, kind in zip(declaration.members, kinds, strict=True):
        actual, code, alignment = _describe(struct_name, member, kind)
        generic = member.type in declaration.parameters
        expected = deduced.setdefault(member.type, actual) if generic else member.type
        if actual != expected:
            raise TypeError(f"{struct_name}.{member.name} needs {expected}, got {actual}")
        text += "x" * (-struct.calcsize(text) % alignment) + code
        widest = max(widest, alignment)
    given = dict(numbers)
    arguments = [deduced.get(p) or str(given.pop(p)).lower() for p in declaration.parameters]
    if given:
        raise TypeError(f"{struct_name} has no member {', '.join(given)}")
    text += "x" * (-struct.calcsize(text) % widest if kinds else 1)
    name = f"{struct_name}<{', '.join(arguments)}>" if arguments else struct_name
    members = {m.name: (i, m.is_pointer, kinds[i]) for i, m in enumerate(declaration.members)}
    return _Packing(name, struct.Struct(text), widest, members)


def _describe(struct_name: str, member: Member, kind: Any) -> tuple[str, str, int]:
    """Return the C++ type, the packing code and the alignment of a member's value."""
    if member.is_pointer:
        return member.type if kind is None else _TYPE_OF.get(kind, str(kind)), "Q", 8
    if kind is not None:
        name, size, alignment = kind
        return name, f"{size}s", alignment
    if member.type not in _CODES:
        raise TypeError(f"{struct_name}.{member.name} needs a struct")
    return member.type, _CODES[member.type], struct.calcsize(_CODES[member.type])
