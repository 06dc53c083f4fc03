"""Header fields (RFC 9110 section 5): ordered, repeatable, and named without regard to case."""

import re
from collections.abc import Iterable, Iterator, KeysView, Mapping
from typing import Self, overload

type HeaderSource = Headers | Mapping[str, str] | Iterable[tuple[str, str]]

TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]++"
is_token = re.compile(TOKEN).fullmatch


def checked(name: str, value: str) -> tuple[str, str]:
    """A field that is safe to send: nothing in it can end its line and start another."""
    if not isinstance(name, str) or not is_token(name):
        # With its colon forgotten, a name runs on into a value, which may be a secret.
        start = re.sub(r"(?s)(?<=\s).+", "...", str(name))
        raise ValueError(f"{start!r} is not a valid header name")
    if not isinstance(value, str):
        raise ValueError(f"the value of the header {name} must be text")
    if "\r" in value or "\n" in value or "\0" in value:
        raise ValueError(f"the value of the header {name} holds a line break or NUL")
    if not value.isascii() and max(value) > "\xff":
        value = value.encode(errors="surrogateescape").decode("latin-1")
    return name, value.strip(" \t")


class Headers:
    """Fields in the order and case in which they were written.

    Values hold one character for each byte on the wire (Latin-1). Text that does not fit is
    stored as its UTF-8 bytes. Iteration gives (name, value) pairs.
    """

    __slots__ = ("_fields", "_index")

    def __init__(self, fields: HeaderSource = ()) -> None:
        pairs = fields.items() if isinstance(fields, Mapping) else fields
        self._fields = [checked(name, value) for name, value in pairs]
        self._index: dict[str, str] | None = None

    @classmethod
    def unchecked(cls, fields: list[tuple[str, str]]) -> Self:
        """Take over fields that a parser or `checked` has passed already."""
        self = object.__new__(cls)
        self._fields = fields
        self._index = None
        return self

    def _by_name(self) -> dict[str, str]:
        if (index := self._index) is None:
            index = self._index = {name.lower(): value for name, value in self._fields}
            if len(index) < len(self._fields):
                repeats: dict[str, list[str]] = {}
                for name, value in self._fields:
                    repeats.setdefault(name.lower(), []).append(value)
                index.update((name, ", ".join(values)) for name, values in repeats.items())
        return index

    @overload
    def get(self, name: str) -> str | None: ...
    @overload
    def get(self, name: str, default: str) -> str: ...
    def get(self, name: str, default: str | None = None) -> str | None:
        """The field's value, with repeated lines joined by commas (section 5.3)."""
        return (self._index or self._by_name()).get(name.lower(), default)

    def get_all(self, name: str) -> list[str]:
        """The value of each line, for fields such as Set-Cookie that cannot be joined."""
        name = name.lower()
        if name not in (self._index or self._by_name()):
            return []
        return [value for other, value in self._fields if other.lower() == name]

    def tokens(self, name: str) -> list[str]:
        """The members of a comma-separated list (section 5.6.1). All is in lower case."""
        value = (self._index or self._by_name()).get(name)
        return value.lower().replace(",", " ").split() if value else []

    def add(self, name: str, value: str) -> None:
        """Append a line, whether or not the field is there already."""
        self._fields.append(checked(name, value))
        self._index = None

    def update(self, fields: HeaderSource) -> None:
        for name, value in Headers(fields):
            self[name] = value

    def names(self) -> KeysView[str]:
        """In lower case, once each."""
        return (self._index or self._by_name()).keys()

    def items(self) -> list[tuple[str, str]]:
        return self._fields.copy()

    def __setitem__(self, name: str, value: str) -> None:
        """Replace the field where it stands, or append it."""
        field = checked(name, value)
        names = [other.lower() for other, _ in self._fields]
        place = names.index(name.lower()) if name.lower() in names else len(names)
        del self[name]
        self._fields.insert(place, field)

    def __delitem__(self, name: str) -> None:
        """Remove the field if it is there."""
        name = name.lower()
        self._fields = [field for field in self._fields if field[0].lower() != name]
        self._index = None

    def __getitem__(self, name: str) -> str:
        return self._by_name()[name.lower()]

    def __contains__(self, name: str) -> bool:
        return name.lower() in (self._index or self._by_name())

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"Headers({self._fields!r})"
