"""HTML's syntax as regular expressions on bytes (HTML Standard §13.2.5, Tokenization).

Every repeat is possessive (`*+`): the tokenizer never takes a step back, so neither may its
patterns, and that is what keeps their time linear. Each is compiled when it is first needed.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

type Pattern = re.Pattern[bytes]

# -- Tags ------------------------------------------------------------------------------------------

SPACE = r"\t\n\f\r "  # Not `\s`, which has the vertical tab too.
GAP = rf"[{SPACE}/]*+"  # A stray slash between attributes counts as a space.
NAME_END = rf"[{SPACE}/>]"
TAG_NAME = rf"[A-Za-z][^{SPACE}/>]*+"
ATTRIBUTE_NAME = rf"[^{SPACE}/>][^{SPACE}/>=]*+"
EQUALS = rf"[{SPACE}]*+=[{SPACE}]*+"
# A quote that is never closed takes all that follows, and so leaves its tag unfinished.
VALUE = rf"""(?:"[^"]*+"?+|'[^']*+'?+|[^{SPACE}>]*+)"""


def one_of(names: Iterable[str]) -> str:
    """Any of these names, in any letter case. `re` rules out a choice fastest by a leading set."""
    choices = (
        f"[{re.escape(name[0] + name[0].upper())}](?i:{re.escape(name[1:])})"
        for name in sorted(filter(None, names))
    )
    return f"(?:{'|'.join(choices)})"


def attributes(unless: str = "") -> str:
    """A run of attributes, up to the first one that starts with the pattern `unless`."""
    guard = f"(?!{unless})" if unless else ""
    return rf"(?:{GAP}{guard}{ATTRIBUTE_NAME}(?:{EQUALS}{VALUE}|))*+"


def named(*names: str) -> str:
    """The start of an attribute with one of these names."""
    return rf"{one_of(names)}[{SPACE}/>=]"


@cache
def tag() -> Pattern:
    """A tag, or as much of it as there is: (slash, name, attributes, gap, closing bracket)."""
    return _compile(rf"<(/?)({TAG_NAME})({attributes()})({GAP})(>?)")


@cache
def attribute() -> Pattern:
    """One attribute: (name, equals sign, value with its quotes)."""
    return _compile(rf"{GAP}({ATTRIBUTE_NAME})(?:({EQUALS})({VALUE}))?+")


# -- Text that looks like markup, but is not -------------------------------------------------------

# Elements that hold only text, up to their own end tag. With scripting off, noscript is not one.
RAW_TEXT = frozenset(
    {"iframe", "noembed", "noframes", "plaintext", "script", "style", "textarea", "title", "xmp"}
)
EMPTY_COMMENT = r"!---?>"
COMMENT_END = r"--!?>"
COMMENT = rf"(?:{EMPTY_COMMENT}|!--[^-]*+(?:(?!{COMMENT_END})-[^-]*+)*+{COMMENT_END})"
# A doctype, `<?xml ...>` and `</3 ...>` all end at the first `>`, whatever is quoted.
BOGUS_COMMENT = r"(?:!(?!--|\[CDATA\[)|\?|/(?![A-Za-z]))[^>]*+>"
LESS_THAN_SIGN = r"(?=[^A-Za-z/!?])"  # As in `a < b`.


def end_tag(name: str) -> str:
    """The start of the tag that ends a raw text element."""
    return rf"</(?i:{name})(?={NAME_END})"


@cache
def compiled(source: str) -> Pattern:
    """One of the few small patterns that the tokenizer searches for."""
    return _compile(source)


# -- Runs of markup that need no Python ------------------------------------------------------------

# Elements that change how the markup inside them is read.
CONTEXTS = frozenset({"math", "svg", "template"})
# An attribute that may load something on any element. CSS names no URL without a bracket.
_STYLED = rf"""(?!style="[^"(&]*+"){named("style", "background")}"""

# What may come before a fragment that is cut off: no `&`, for `&#38;` starts no fragment, and no
# space, which the URL parser would strip once it came last. Nor anything that may end the value.
PLAIN = r"[!$%(-=?-\xff]"
_SHORT = "{0,4096}+"  # A longer link may need cutting down, so it is left to the tokenizer.
_NAME = "[-.:0-9A-Z_a-z]"  # Spelled out, because `re` looks up a set faster than it does `\w`.
_QUOTED = '"[^"]*+"'
_SHAPES = (
    "path", "polygon", "text", "circle", "g", "rect", "line", "polyline", "ellipse", "tspan",
    "defs", "symbol", "use",
)  # fmt: skip
_UTF8_META = (
    r'(?i:<meta (?:charset="|http-equiv="content-type" content="text/html; ?charset=)utf-8" ?/?>)'
)


@lru_cache(maxsize=16)
def dull_run(notable: frozenset[str], styles: bool) -> Pattern:
    """All that comes before the next notable start or end tag, or the next unfinished token."""
    other_tag = f"/?+{_other_name(notable)}{_rest_of_tag(styles)}"
    return _compile(_run_of(other_tag, COMMENT, BOGUS_COMMENT, LESS_THAN_SIGN))


def fast_lane(notable: frozenset[str], styles: bool, robots: frozenset[str]) -> Pattern:
    """A dull run, and then (a tidy anchor's link), (any anchor's link), or (a meta element that
    says no more than UTF-8, or else all that is left).

    The lane may stop at any token, since the tokenizer can read them all, but what it passes it
    must read exactly. `robots` are the names of the meta elements that it must not pass.
    """
    rest = _rest_of_tag(styles)
    text_elements = sorted({"script", "style", "title"} - notable)
    general_rules = (
        f"{_other_name(notable)}{rest}",
        f"/{TAG_NAME}{GAP}>",
        *(_text_element(name, rest) for name in text_elements),
        _icon(notable, rest),
        COMMENT,
        BOGUS_COMMENT,
        LESS_THAN_SIGN,
    )
    run = _run_of(*_shortcuts(notable, styles, robots), f"(?!a )(?:{'|'.join(general_rules)})")

    tidy_link = rf'<a (?:href="|class={_QUOTED} href=")({PLAIN}{_SHORT})(?:"|#[^"]*+")'
    tidy_rest = rf"(?:>| title={_QUOTED}>| class={_QUOTED}(?:>| title={_QUOTED}>)|{rest})"
    tidy_anchor = rf"{tidy_link}{tidy_rest}(?:[^<]*+</a>|)"

    before_href = attributes(unless=named("href") + (f"|{_STYLED}" if styles else ""))
    href = rf"{GAP}(?i:href){EQUALS}{_link()}"
    any_anchor = rf"<[aA](?={NAME_END}){before_href}(?:{href}{rest}|{GAP}>)"
    return _compile(rf"{run}(?:{tidy_anchor}|{any_anchor}|({_UTF8_META}|.*))")


def _shortcuts(notable: frozenset[str], styles: bool, robots: frozenset[str]) -> tuple[str, ...]:
    """The shapes that make up most of any page, in few steps. The general rules cover them too.

    Each starts with a literal or a set, so `re` rules it out by looking at one byte.
    """

    def dull(start: str) -> str:
        """`start` and one more letter, with which no name that matters begins."""
        names = [name for name in notable | RAW_TEXT | CONTEXTS if name.startswith(start)]
        taken = {name.removeprefix(start)[:1] for name in names}
        return f"{start}[{''.join(sorted(set('abcdefghijklmnopqrstuvwxyz') - taken))}]"

    tidy_end = f"{_tidy_attributes(styles)}{GAP}>"
    dull_name = rf'name="(?!{one_of(robots)}"){_NAME}*+"'
    dull_attribute = rf"(?:content|property|itemprop|class|data-[-a-z]++)={_QUOTED}"
    return (
        r"/[^>]{0,4}+>",  # It takes five bytes, as in `a b="`, to open a quote in a tag.
        rf"span class={_QUOTED}>[^<]*+</span>",
        rf"span class={_QUOTED}>",
        rf"div class={_QUOTED}>",
        rf"{dull('')}[^>]{{0,3}}+>",
        rf"{dull('')}[a-z0-9]*+(?: class={_QUOTED}>|{tidy_end})",
        r"[bip]>",
        *(rf"{dull(initial)}[a-z0-9]*+(?:>|{tidy_end})" for initial in "bist"),  # br, img, td...
        r"/[a-z]++>",
        rf"meta(?:[{SPACE}]++(?:{dull_name}|{dull_attribute}))*+{GAP}>",
    )


def _run_of(*tokens: str) -> str:
    """Text and any number of these tokens, each given without its `<`."""
    return rf"[^<]*+(?:<(?:{'|'.join(tokens)})[^<]*+)*+"


def _other_name(notable: frozenset[str]) -> str:
    return rf"(?!{one_of(notable | RAW_TEXT | CONTEXTS)}{NAME_END}){TAG_NAME}"


def _rest_of_tag(styles: bool) -> str:
    return rf"{_tidy_attributes(styles)}(?:>| ?/>|{attributes(_STYLED if styles else '')}{GAP}>)"


def _tidy_attributes(styles: bool) -> str:
    """Attributes as most authors write them, which take half the steps of the general rule."""
    return rf"(?: ++{'(?!(?i:style|background))' if styles else ''}{_NAME}++={_QUOTED})*+"


def _text_element(name: str, rest_of_tag: str) -> str:
    """A whole raw text element, unless it has the `<!--` that complicates a script's end."""
    text = rf"[^<]*+(?:<(?!/(?i:{name})|!--)[^<]*+)*+"
    return rf"{name}(?={NAME_END}){rest_of_tag}{text}</{name}>"


def _icon(notable: frozenset[str], rest_of_tag: str) -> str:
    """A whole SVG element that holds only shapes, and so reads the same as HTML would."""
    shapes = [name for name in _SHAPES if name not in notable]
    shape = rf"(?:{'|'.join(shapes)})(?={NAME_END}){rest_of_tag}"
    content = _run_of(shape, r"/(?!svg)[a-z]++>", r"title>[^<]*+</title>")
    return rf"svg(?={NAME_END}){rest_of_tag}{content}</svg>"


def _link() -> str:
    """A value in any quoting style, which it captures without its quotes or a plain fragment."""
    whole = "|".join(
        rf"(?<{opened})[^{stop}]{_SHORT}(?=[{stop}])"
        for opened, stop in (('="', '"'), ("='", "'"), ("![\"']", SPACE + ">"))
    )
    return rf"""(?=["']?+({PLAIN}{_SHORT}(?=#)|{whole}))(?>{VALUE})"""


def _compile(source: str) -> Pattern:
    return re.compile(source.encode(), re.DOTALL)
