"""Filling in a form, and the request that a browser makes of it (HTML Standard, 4.10.22)."""

import re
from collections.abc import Iterator, Mapping

import webencodings

from rawspider.bodies import File, Files
from rawspider.content.controls import Control, ControlReader, FormElement
from rawspider.errors import InvalidURL
from rawspider.messages import Request
from rawspider.url import absolute, encode_form, encode_text, origin_of, resolve

type Value = str | int | float | bool | list[str] | tuple[str, ...] | None

_METHODS = ("get", "post", "dialog")
_ENCTYPES = _URLENCODED, _MULTIPART, _PLAIN = (
    "application/x-www-form-urlencoded",
    "multipart/form-data",
    "text/plain",
)
_SUBMITTERS = ("submit", "image")
_BUTTONS = (*_SUBMITTERS, "button", "reset")
_NO_FILE: File = ("", b"", "application/octet-stream")


def parse_forms(html: str, url: str, encoding: str) -> list[Form]:
    """The forms of the page at `url`, which was decoded from `encoding`."""
    reader = ControlReader()
    reader.read(html)
    base = absolute(reader.base or "", url, encoding) or url
    return [Form(element, url, base, encoding) for element in reader.forms]


class Form:
    """A form to fill in and submit.

    A field is set to a string, to a list for several values, to True to tick its box, or to None
    or False to leave it out. `action` is absolute, unless it is no http(s) URL.
    """

    def __init__(self, element: FormElement, url: str, base: str, encoding: str) -> None:
        attrs = element.attrs
        self._url, self._base, self._page_encoding = url, base, encoding
        self._encoding = _pick_encoding(attrs.get("accept-charset", ""), encoding)
        self._controls = element.controls
        self.id = attrs.get("id")
        self.name = attrs.get("name")
        self.action = self._resolve(attrs.get("action", ""))
        self.method = _keyword(attrs.get("method", ""), _METHODS).upper()
        self.enctype = _keyword(attrs.get("enctype", ""), _ENCTYPES)
        for control in self._controls:
            if control.kind == "hidden" and control.name.lower() == "_charset_":
                control.values = [self._encoding.replace("utf", "UTF")]

    def __repr__(self) -> str:
        return f"<Form {self.method} {self.action} {self._names()}>"  # Values may be secrets.

    @property
    def fields(self) -> list[tuple[str, str]]:
        """The names and values that would be sent now, in order, without any button."""
        return [(name, value) for _, name, value in self._entries({}, None)]

    def __contains__(self, name: str) -> bool:
        return name in self._names()

    def __getitem__(self, name: str) -> str | None:
        """The first value of a field, or None if it has none, as an unticked box has not."""
        return next((value for control in self._named(name) for value in control.values), None)

    def __setitem__(self, name: str, value: Value) -> None:
        for control, values in self._changes(name, value).items():
            control.values = values

    def add(self, name: str, value: str) -> None:
        """Add a field that the page does not have, as its scripts might."""
        self._controls.append(Control("hidden", {"name": name, "value": value}))

    def request(
        self,
        values: Mapping[str, Value] | None = None,
        /,
        *,
        files: Files | None = None,
        click: str | None = None,
    ) -> Request:
        """What a browser sends with `values` filled in. The form itself is not changed.

        `click` is the name or value of the button to press; the default is what Enter presses.
        """
        changes: dict[Control, list[str]] = {}
        for name, value in (values or {}).items():
            changes |= self._changes(name, value)
        button = self._button(click)
        action, method, enctype = self._destination(button)
        entries = [
            (control, _with_crlf(name), _with_crlf(value))
            for control, name, value in self._entries(changes, button)
        ]
        pairs = [(name, value) for _, name, value in entries]
        if files and (method, enctype) != ("POST", _MULTIPART):
            raise ValueError(f"files need a form that is sent by POST as {_MULTIPART}")
        if method == "GET":
            query = encode_form(pairs, self._encoding)
            return Request(f"{action.partition('?')[0]}?{query}", again=True)

        # An https page does not name itself to an http server (Fetch Standard, 3.2).
        downgraded = self._url.startswith("https:") and action.startswith("http:")
        headers = {"Origin": "null" if downgraded else origin_of(self._url)}
        if enctype == _PLAIN:
            headers["Content-Type"] = _PLAIN
            body = encode_text("".join(f"{n}={v}\r\n" for n, v in pairs), self._encoding)
            return Request(action, method="POST", headers=headers, body=body, again=True)
        uploads = None
        if enctype == _MULTIPART:
            pairs = [(name, value) for control, name, value in entries if control.kind != "file"]
            uploads = self._uploads(
                list(files.items() if isinstance(files, Mapping) else files or ())
            )
        return Request(
            action,
            method="POST",
            headers=headers,
            form=pairs,
            files=uploads,
            encoding=self._encoding,
            again=True,
        )

    def _resolve(self, action: str) -> str:
        """An empty action means the page itself, whatever its base."""
        if not action.strip():
            return self._url
        return absolute(action, self._base, self._page_encoding) or action

    def _fields(self) -> list[Control]:
        return [c for c in self._controls if c.name and not c.disabled and c.kind not in _BUTTONS]

    def _names(self) -> list[str]:
        return list(dict.fromkeys(control.name for control in self._fields()))

    def _named(self, name: str) -> list[Control]:
        if controls := [control for control in self._fields() if control.name == name]:
            return controls
        raise KeyError(
            f"the form has no field {name!r}; its fields are {self._names()}."
            " To send another, call form.add(name, value)"
        )

    def _changes(self, name: str, value: Value) -> dict[Control, list[str]]:
        """The new values of the controls with this name: all go to the first of them."""
        controls = self._named(name)
        if value is True:
            boxes = [control for control in controls if control.kind in ("checkbox", "radio")]
            if len(boxes) != 1:
                raise ValueError(f"True ticks a box, but {len(boxes)} are named {name!r}")
            return {boxes[0]: [boxes[0].attrs.get("value", "on")]}
        if value is None or value is False:
            value = []
        elif any(control.kind == "file" for control in controls):
            raise ValueError(f"{name!r} takes a file: pass it in `files`")
        values = value if isinstance(value, list | tuple) else [value]
        return {control: [] for control in controls} | {controls[0]: list(map(str, values))}

    def _button(self, click: str | None) -> Control | None:
        buttons = [control for control in self._controls if control.kind in _SUBMITTERS]
        if click is None:  # Never the second in place of a disabled first: it may be "Delete".
            return buttons[0] if buttons and not buttons[0].disabled else None
        labels = [
            (button.attrs[key], button)
            for key in ("name", "value")
            for button in buttons
            if key in button.attrs and not button.disabled
        ]
        for label, button in labels:
            if label == click:
                return button
        raise KeyError(f"the form has no button {click!r}; its buttons are {list(dict(labels))}")

    def _destination(self, button: Control | None) -> tuple[str, str, str]:
        """The action, method and enctype, each of which the button may override."""
        attrs = button.attrs if button else {}
        action = self._resolve(attrs["formaction"]) if "formaction" in attrs else self.action
        method = _keyword(attrs.get("formmethod", self.method), _METHODS).upper()
        if method == "DIALOG":
            raise ValueError("the form's method is 'dialog', which sends no request")
        try:
            action = resolve(action, self._base, self._page_encoding)
        except InvalidURL as error:
            raise InvalidURL(f"the form cannot be sent to {action[:80]!r}: {error}") from None
        return action, method, _keyword(attrs.get("formenctype", self.enctype), _ENCTYPES)

    def _entries(
        self, changes: Mapping[Control, list[str]], button: Control | None
    ) -> Iterator[tuple[Control, str, str]]:
        """The Standard's entry list (4.10.22.4)."""
        for control in self._controls:
            name = control.name
            if control.disabled or (control.kind in _BUTTONS and control is not button):
                continue
            if control.kind == "image":  # It sends the point that was clicked.
                for axis in "xy":
                    yield control, f"{name}.{axis}" if name else axis, "0"
            elif name:
                for value in changes.get(control, control.values):
                    yield control, name, value
                if direction_name := control.attrs.get("dirname"):
                    yield control, direction_name, control.attrs.get("dir", "ltr")

    def _uploads(self, files: list[tuple[str, File]]) -> list[tuple[str, File]]:
        """The files given, and an empty one for each file input that got none."""
        for name, _ in files:
            self._named(name)
        given = dict(files)
        unused = [c for c in self._fields() if c.kind == "file" and c.name not in given]
        return files + [(control.name, _NO_FILE) for control in unused]


def _keyword(text: str, keywords: tuple[str, ...]) -> str:
    """An enumerated attribute, whose default is its first keyword."""
    return text.lower() if text.lower() in keywords else keywords[0]


def _pick_encoding(accept_charset: str, page_encoding: str) -> str:
    labels = [*accept_charset.replace(",", " ").split(), page_encoding]
    name: str = next(filter(None, map(webencodings.lookup, labels)), webencodings.UTF8).name
    return "utf-8" if name.startswith(("utf-16", "replacement")) else name


def _with_crlf(text: str) -> str:
    return re.sub(r"\r\n?|\n", "\r\n", text)
