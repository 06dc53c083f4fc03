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
    """Any of these names, in any letter case."""
    return f"(?i:{'|'.join(sorted(names))})"


def attributes(unless: str = "") -> str:
    """A run of attributes, up to the first one that starts with the pattern `unless`."""
    guard = f"(?!{unless})" if unless else ""
    return rf"(?:{GAP}{guard}{ATTRIBUTE_NAME}(?:{EQUALS}{VALUE})?+)*+"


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

# A link is kept without its fragment if it is this plain before it: no character reference
# (`&#38;`), and no space that the URL parser would strip once it came last.
PLAIN_LINK = r"[^\0- &#{stop}]"
_SHORT = "{0,4096}+"  # Longer links may need cutting, so they are left to the tokenizer.


def _run_of(*tokens: str) -> str:
    """Text and any number of these tokens, each given without its `<`."""
    return rf"[^<]*+(?:<(?:{'|'.join(tokens)})[^<]*+)*+"


def _other_tag(notable: Iterable[str], rest: str) -> str:
    return rf"(?!{one_of(notable)}{NAME_END}){TAG_NAME}{rest}"


def _rest_of_tag(styles: bool) -> str:
    return rf"{attributes(unless=_STYLED if styles else '')}{GAP}>"


@lru_cache(maxsize=16)
def dull_run(notable: frozenset[str], styles: bool) -> Pattern:
    """All that comes before the next notable start or end tag, or the next unfinished token."""
    other_tag = "/?+" + _other_tag(notable, _rest_of_tag(styles))
    return _compile(_run_of(other_tag, COMMENT, BOGUS_COMMENT, LESS_THAN_SIGN))


def _link_value() -> str:
    """A value in any quoting style, which it captures without quotes or plain fragment."""

    def up_to(stop: str) -> str:
        plain, whole = PLAIN_LINK.format(stop=stop) + _SHORT, f"[^{stop}]{_SHORT}"
        return rf"{plain}(?:(?=[#{stop}])|{whole}(?=[{stop}]))"

    double, single, bare = up_to('"'), up_to("'"), up_to(SPACE + ">")
    return rf"""(?=["']?+((?<="){double}|(?<='){single}|(?<!["']){bare})){VALUE}"""


@lru_cache(maxsize=16)
def link_run(notable: frozenset[str], styles: bool, robots: frozenset[str]) -> Pattern:
    """The fast lane: a dull run, then (an anchor's link) or else (all the rest of the input).

    The lane may stop at any token, since the tokenizer can read them all, but whatever it passes
    it must read exactly. `robots` are the names of the meta elements that it must not pass.
    """
    rest = _rest_of_tag(styles)
    tidy_attribute = r' (?!style|background)[-a-z]++="[^"]*+"' if styles else r' [-a-z]++="[^"]*+"'
    tidy_rest = rf"(?:>|{tidy_attribute}(?:>|{rest})|{rest})"
    robot = one_of(map(re.escape, robots))

    def plain_text_element(name: str) -> str:
        text = rf"[^<]*+(?:(?!{end_tag(name)}|<!--)<[^<]*+)*+"
        return rf"{name}(?={NAME_END}){rest}{text}</{name}>"

    run = _run_of(
        # Shortcuts for the shapes that make up most of any page. The general rules follow them.
        r"/(?:span>|div>|a>|[a-su-z][a-z]*+>)",
        r'span class="[^"]*+">',
        r'div class="[^"]*+">',
        rf'meta name="(?!{robot}")[-.:\w]*+" content="[^"]*+"{GAP}>',
        r"(?!a )(?:"
        + "|".join(
            [
                _other_tag(notable | RAW_TEXT | CONTEXTS, tidy_rest),
                rf"/{TAG_NAME}(?:>|{rest})",
                rf"meta(?={NAME_END}){attributes(named('name', 'charset', 'http-equiv'))}{GAP}>",
                *map(plain_text_element, sorted({"script", "style", "title"} - notable)),
                COMMENT,
                BOGUS_COMMENT,
                LESS_THAN_SIGN,
            ]
        )
        + ")",
    )
    before_href = attributes(unless=named("href") + (f"|{_STYLED}" if styles else ""))
    href = rf"(?: href=(?=\")|(?={NAME_END}){before_href}{GAP}(?i:href){EQUALS})"
    anchor = rf"<[aA]{href}{_link_value()}{tidy_rest}"
    return _compile(rf"(?!\Z){run}(?:{anchor}|(.*))")


def _compile(source: str) -> Pattern:
    return re.compile(source.encode(), re.DOTALL)
