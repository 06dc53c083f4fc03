"""A page's form controls: which form owns each, and what it holds (HTML Standard, 4.10)."""

import math
import re
from typing import NamedTuple

from rawspider.content.elements import ElementReader, names

_CONTROLS = names("button input select textarea")


class Control:
    """A field or a button. `values` is what it adds to a submission, which may be nothing."""

    __slots__ = ("kind", "name", "attrs", "values", "disabled")

    def __init__(self, kind: str, attrs: dict[str, str], disabled: bool = False) -> None:
        self.kind = kind  # The `type` of an input or a button; otherwise the tag.
        self.name = attrs.get("name", "")
        self.attrs = attrs
        self.values = _initial_values(kind, attrs)
        self.disabled = disabled


class FormElement(NamedTuple):
    attrs: dict[str, str]
    controls: list[Control]


class _Option(NamedTuple):
    attrs: dict[str, str]
    disabled: bool
    text: list[str]


class _Place(NamedTuple):
    """What an open element means for those inside it."""

    form: FormElement | None = None
    disabled: bool = False
    legend_awaited: bool = False  # The first legend of a disabled fieldset is not disabled.
    control: Control | None = None
    options: list[_Option] | None = None
    text: list[str] | None = None


class ControlReader(ElementReader):
    """After `read`, `forms` has each form with its controls, and `base` the `<base href>`."""

    def __init__(self) -> None:
        super().__init__()
        self.forms: list[FormElement] = []
        self.base: str | None = None
        self._places = [_Place()]
        # A form takes controls until its end tag, even after it has closed, as one in a table
        # does. The Standard calls this the form element pointer.
        self._pointer: FormElement | None = None
        self._controls: list[tuple[Control, FormElement | None]] = []
        self._ids: dict[str, FormElement | None] = {}

    def read(self, html: str) -> None:
        super().read(html)
        for control, owner in self._controls:
            if "form" in control.attrs:
                owner = self._ids.get(control.attrs["form"])
            if owner:
                owner.controls.append(control)
        for form in self.forms:
            _check_one_radio_per_name(form.controls)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if not (tag == "form" and self._pointer):  # Forms do not nest.
            super().handle_starttag(tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        if tag == "form" and not self.inside("template"):
            self._pointer = None
        super().handle_endtag(tag)

    def opened(self, tag: str, attrs: dict[str, str]) -> None:
        place = self._places[-1]
        if not self.inside("template"):
            place = self._enter(tag, attrs, place)
            if attrs.get("id"):
                self._ids.setdefault(attrs["id"], place.form if tag == "form" else None)
        self._places.append(place)

    def _enter(self, tag: str, attrs: dict[str, str], place: _Place) -> _Place:
        if place.legend_awaited:
            place = place._replace(legend_awaited=False)
            if tag == "legend":
                self._places[-1] = place
                return place._replace(disabled=False)
        disabled = place.disabled or "disabled" in attrs
        match tag:
            case "base" if self.base is None:
                self.base = attrs.get("href")
            case "form":
                self._pointer = FormElement(attrs, [])
                self.forms.append(self._pointer)
                return place._replace(form=self._pointer)
            case "fieldset" | "optgroup" if disabled:
                return place._replace(disabled=True, legend_awaited=not place.disabled)
            case "option" if place.options is not None:
                place.options.append(option := _Option(attrs, disabled, []))
                return place._replace(text=option.text)
            case "script":
                return place._replace(text=None)
            case _ if tag in _CONTROLS:
                control = Control(_kind(tag, attrs), attrs, disabled)
                if tag == "input" and control.kind == "submit" and "value" not in attrs:
                    control.values = ["Submit"]  # Its label, in a browser that speaks English.
                self._controls.append((control, self._pointer or place.form))
                if tag == "select":
                    return place._replace(control=control, options=[])
                if tag == "textarea":
                    return place._replace(control=control, text=[])
        return place

    def closed(self, tag: str) -> None:
        place = self._places.pop()
        if place.control and not self.inside("template"):
            if tag == "select":
                place.control.values = _selected(place.control.attrs, place.options or [])
            elif tag == "textarea":
                place.control.values = ["".join(place.text or [])]

    def text(self, data: str) -> None:
        if (text := self._places[-1].text) is not None:
            text.append(data)


def _kind(tag: str, attrs: dict[str, str]) -> str:
    kind = attrs.get("type", "").lower()
    if tag == "button":
        return kind if kind in ("button", "reset") else "submit"
    return (kind or "text") if tag == "input" else tag


def _initial_values(kind: str, attrs: dict[str, str]) -> list[str]:
    """The `value` attribute, as each type of input cleans it (4.10.5.1)."""
    value = attrs.get("value", "")
    line = value.replace("\r", "").replace("\n", "")
    match kind:
        case "checkbox" | "radio":
            return [attrs.get("value", "on")] if "checked" in attrs else []
        case "hidden" | "submit":
            return [value]
        case "file":
            return [""]
        case "email" | "url":
            return [line.strip(" \t\f")]
        case "number":
            return ["" if _number(value) is None else value]
        case "color":
            return [value.lower() if re.fullmatch("#[0-9A-Fa-f]{6}", value) else "#000000"]
        case "range":
            return [_slider_position(attrs)]
    return [line]


def _number(text: str) -> float | None:
    valid = re.fullmatch(r"-?(\d++(\.\d++)?|\.\d++)([eE][-+]?\d++)?", text, re.ASCII)
    return float(text) if valid and math.isfinite(float(text)) else None


def _slider_position(attrs: dict[str, str]) -> str:
    """A slider always rests on one of its steps: by default, the one nearest to its middle."""
    low, high, step, value = (_number(attrs.get(n, "")) for n in ("min", "max", "step", "value"))
    low, step = low or 0, abs(step or 1)
    high = max(low, 100 if high is None else high)
    value = (low + high) / 2 if value is None else min(max(low, value), high)
    if "min" in attrs or "value" not in attrs:  # Otherwise the steps are counted from the value.
        nearest = low + (value - low + step / 2) // step * step
        value = value if attrs.get("step") == "any" else nearest - step * (nearest > high)
    return f"{value:.15g}"


def _selected(attrs: dict[str, str], options: list[_Option]) -> list[str]:
    chosen = [option for option in options if "selected" in option.attrs]
    if "multiple" not in attrs:
        chosen = chosen[-1:]
        if not chosen and (_number(attrs.get("size", "")) or 1) <= 1:  # A drop-down shows one.
            chosen = [option for option in options if not option.disabled][:1]
    return [
        option.attrs.get("value", re.sub("[ \t\n\f\r]+", " ", "".join(option.text)).strip(" "))
        for option in chosen
        if not option.disabled
    ]


def _check_one_radio_per_name(controls: list[Control]) -> None:
    checked = [control for control in controls if control.kind == "radio" and control.values]
    last = {radio.name: radio for radio in checked}
    for radio in checked:
        if radio is not last[radio.name]:
            radio.values = []
