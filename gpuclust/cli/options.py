"""Groups of options: frozen dataclasses whose fields are also their declarations for argparse."""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, dataclass_transform, get_args

Section = tuple[str, str | None]
"""The title and the description of a part of the help."""


def option(help: str | None, *flags: str, section: Section | None = None, **settings: Any) -> Any:
    """Declare a field of a `Group`. `flags` and `settings` are as in argparse's `add_argument`.

    By default the flag is the field's name, and the field's annotation converts the value.
    """
    return field(metadata={"flags": flags, "section": section, "help": help, **settings})


def column(help: str, section: Section | None = None, **settings: Any) -> Any:
    """Declare an option that names a column."""
    return option(help, section=section, metavar="COLUMN", **settings)


def listed(help: str, section: Section | None = None, **settings: Any) -> Any:
    """Declare an option that takes a list with commas, by default of names."""
    return option(help, section=section, **{"type": names, "metavar": "A,B,..."} | settings)


def written(help: str, metavar: str = "OUT") -> Any:
    """Declare the option -o."""
    return option(help, "-o", "--output", metavar=metavar)


@dataclass_transform(
    frozen_default=True, kw_only_default=True, field_specifiers=(option, column, listed, written)
)
class Group:
    """Each subclass is a frozen dataclass, in which a field is an `option` or another group."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def arguments(cls) -> Iterator[dict[str, Any]]:
        """Yield the declaration of each option, nested ones too."""
        for each in fields(cls):
            kind: Any = (*get_args(each.type), each.type)[0]
            if not (declared := each.metadata.copy()):
                yield from kind.arguments()
                continue
            if not {"type", "action"} & declared.keys():
                declared |= {"action": "store_true"} if kind is bool else {"type": kind}
            yield declared | {"flags": declared["flags"] or (flag(each.name),)}

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        """Add the options to `parser`."""
        sections: dict[Section, Any] = {}
        for settings in cls.arguments():
            if (section := settings.pop("section")) and section not in sections:
                sections[section] = parser.add_argument_group(*section)
            sections.get(section, parser).add_argument(*settings.pop("flags"), **settings)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Return the group for the `values` that argparse found."""
        declared = cls.__dataclass_fields__.items()
        return cls(**{n: values[n] if f.metadata else f.type.parse(values) for n, f in declared})

    @classmethod
    def reuse(cls, name: str) -> Any:
        """Declare one of this group's options in another group."""
        return field(metadata=cls.__dataclass_fields__[name].metadata)

    def given(self) -> Iterator[str]:
        """Yield the names of the options that differ from their defaults, nested ones too."""
        for each in fields(self):
            value = getattr(self, each.name)
            if isinstance(value, Group):
                yield from value.given()
            elif value != (False if each.type is bool else each.metadata.get("default")):
                yield each.name


class Device(Group):
    """Where the work runs. `main` applies the budget."""

    device: str = option("auto (the default), cpu, cuda, cuda:N or reference", default="auto")
    memory_budget: str | None = option(
        "the most memory to use on the device, such as 8GB; larger data streams in blocks",
        metavar="SIZE",
    )


def flag(name: str) -> str:
    """Return the flag of a field or parameter."""
    return "--" + name.replace("_", "-")


def names(text: str) -> list[str]:
    """Split a list at its commas."""
    return [name.strip() for name in text.split(",")]


def whole_numbers(text: str) -> list[int]:
    """Read a list such as 5,10,25, in which 2..8 stands for a range with both its ends."""
    try:
        ends = [[int(end) for end in part.split("..", 1)] for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write 5,10,25 or 2..8, not {text!r}") from None
    return [number for pair in ends for number in range(pair[0], pair[-1] + 1)]
