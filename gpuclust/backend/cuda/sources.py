"""Finds the structs in `kernels/` and writes the translation unit for one kernel variant."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_STRUCT = re.compile(
    r"^(?:template <(?P<parameters>[^>]*)>\n)?struct (?P<name>\w+)(?: : (?P<base>\w+))? \{\n"
    r"(?P<body>.*?)^\};",
    re.MULTILINE | re.DOTALL,
)
_MEMBER = re.compile(r"^  (?:const )?(\w[\w ]*?)(\*?) (\w+);", re.MULTILINE)
_THREADS = re.compile(r"^  static constexpr int kThreads = (\d+);", re.MULTILINE)
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class Member(NamedTuple):
    """A data member. `type` is the pointee's for a pointer."""

    type: str
    is_pointer: bool
    name: str


class Declaration(NamedTuple):
    """A struct as its source declares it. Only kernels have `threads`."""

    file: str
    parameters: tuple[str, ...]
    members: tuple[Member, ...]
    threads: int | None


def _directory() -> Path:
    package = Path(__file__).parents[2]
    installed = package / "_kernels"
    return installed if installed.is_dir() else package.parent / "kernels"


@cache
def files() -> dict[str, str]:
    """Return the text of every kernel source by its path in `kernels/`, as includes name it."""
    paths = sorted(_directory().glob("*/*.cu*"))
    return {f"{path.parent.name}/{path.name}": path.read_text("utf-8") for path in paths}


@cache
def declarations() -> dict[str, Declaration]:
    """Return every top-level struct by name."""
    structs = [(file, each) for file, text in files().items() for each in _STRUCT.finditer(text)]
    bodies, found = {struct["name"]: struct["body"] for _, struct in structs}, {}
    for file, struct in structs:
        parameters = tuple(re.findall(r"(\w+)\s*(?:,|$)", struct["parameters"] or ""))
        members = tuple(Member(t, bool(p), n) for t, p, n in _MEMBER.findall(struct["body"]))
        if struct["base"] in parameters:  # laid out like a first member, if 8 bytes align the next
            members = (Member(struct["base"], False, "base"), *members)
        inherited = bodies.get(struct["base"], "")
        threads = _THREADS.search(struct["body"] + inherited)
        count = int(threads[1]) if threads and "void run()" in struct["body"] else None
        found[struct["name"]] = Declaration(file, parameters, members, count)
    return found


def entry_name(variant: str) -> str:
    """Return the name of the `__global__` function that runs a variant such as `Pack<float>`."""
    return "run_" + variant.partition("<")[0]


def translation_unit(variant: str, size: int | None = None) -> str:
    """Return the whole source of a variant, headers included, so that its hash is a cache key.

    `size` is the number of bytes that the launcher passes; the compiler checks it.
    """
    seen: set[str] = set()

    def expand(file: str) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = files()[file].replace("#pragma once", "")

        def include(match: re.Match[str]) -> str:
            following = text.count("\n", 0, match.end()) + 2
            return f'{expand(match[1])}\n#line {following} "{file}"'

        return f'#line 1 "{file}"\n' + _INCLUDE.sub(include, text)

    structs = [declarations().get(name) for name in re.findall(r"\w+", variant)]
    parts = [expand(struct.file) for struct in structs if struct]
    parts.append(f"using Kernel = {variant};")
    if size is not None:
        parts.append(f'static_assert(sizeof(Kernel) == {size}, "the launcher missed a member");')
    parts.append(
        'extern "C" __global__ void __launch_bounds__(Kernel::kThreads, kMinBlocks<Kernel>)\n'
        f"{entry_name(variant)}(const Kernel kernel) {{ kernel.run(); }}\n"
    )
    return "\n".join(parts)
