"""Every back end has every primitive as the interface declares it, and a test that compares it."""

import inspect
import typing
from importlib import import_module
from pathlib import Path

import pytest

from gpuclust.backend.interface import Backend

TESTS = Path(__file__).parents[1]
FAMILIES = {
    name: protocol
    for name, protocol in typing.get_type_hints(Backend).items()
    if protocol.__name__.endswith("Primitives")
}
HOST_ONLY = {"expand_by_value"}


def methods(protocol):
    return {
        name: member
        for name, member in vars(protocol).items()
        if inspect.isfunction(member) and not name.startswith("_")
    }


def implementations(back_end):
    """Yield each primitive's family, name, declaration and function."""
    for family, protocol in FAMILIES.items():
        if back_end == "sparse" and family in ("community", "layout", "linkage", "mixture"):
            continue
        module = import_module(f"gpuclust.backend.{back_end}.{family}")
        for name, declared in methods(protocol).items():
            # The sparse back end leaves a primitive that sees no points to the dense one.
            optional = back_end == "sparse" or (back_end == "cuda" and name in HOST_ONLY)
            if hasattr(module, name) or not optional:
                yield family, name, declared, getattr(module, name)


def parameters(function, skip):
    listed = list(inspect.signature(function).parameters.values())[skip:]
    return [(parameter.name, parameter.default) for parameter in listed]


@pytest.mark.parametrize(
    ("back_end", "leading"), [("reference", 0), ("cpu", 0), ("cuda", 1), ("sparse", 1)]
)
def test_signatures_are_those_of_the_interface(back_end, leading):
    """The `leading` argument is the device. Any further ones at the end must be optional."""
    different = []
    for family, name, declared, function in implementations(back_end):
        kinds = [each.kind for each in inspect.signature(function).parameters.values()]
        if kinds[leading:] == [inspect.Parameter.VAR_POSITIONAL]:
            continue  # it hands on whatever it is given
        wanted, found = parameters(declared, 1), parameters(function, leading)
        required = [p for p in found[len(wanted) :] if p[1] is inspect.Parameter.empty]
        if found[: len(wanted)] != wanted or required:
            different.append(f"{family}.{name}")
    assert different == []


@pytest.mark.parametrize(("back_end", "folder"), [("reference", "backend"), ("sparse", "sparse")])
def test_every_primitive_is_compared_with_the_reference(back_end, folder):
    """Its family's tests call it through `both`, and so the methods of what it returns."""
    untested = []
    for family, name, declared, _ in implementations(back_end):
        files = [*TESTS.glob(f"{folder}/test_{family}.py"), *TESTS.glob(f"{folder}/{family}/*.py")]
        text = "".join(path.read_text("utf-8") for path in files)
        calls = [f"both.{family}.{name}("]
        returned = typing.get_type_hints(declared)["return"]
        if typing.Protocol in getattr(returned, "__bases__", ()) and folder == "backend":
            calls += [f".{method}(" for method in methods(returned)]
        untested += [call for call in calls if call not in text]
    assert untested == []


def test_every_family_of_the_interface_is_checked():
    modules = Path(inspect.getfile(Backend)).parent.glob("[a-z]*.py")
    assert {path.stem for path in modules} == {*FAMILIES, "device"}
