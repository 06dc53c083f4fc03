"""The links of a page by a second opinion: lexbor builds the tree and ada resolves the URLs.

Nothing here uses rawspider. The small grammars follow their specifications step by step.
"""

import codecs
import re

import ada_url
import webencodings
from selectolax.lexbor import LexborHTMLParser

SPACE = "\t\n\f\r "
LOADED = {
    *("stylesheet", "icon", "apple-touch-icon", "apple-touch-icon-precomposed", "mask-icon"),
    *("manifest", "preload", "modulepreload"),
}
ASSET_ATTRIBUTES = {
    "src": "img, script, source, video, audio, track, embed, input[type=image i]",
    "poster": "video",
    "data": "object",
    "background": "body, table, thead, tbody, tfoot, tr, td, th",
}


def oracle_links(body, url, assets=False):
    """The absolute http(s) URLs, without fragments, that an HTML page (bytes) links to."""
    tree, encoding = parse(body)
    base = url
    for node in tree.css("base"):
        if "href" in node.attributes:
            base = absolute(node.attributes["href"] or "", url, encoding) or url
            break
    references = list(link_references(tree))
    if assets:
        references += filter(is_loaded, asset_references(tree))
    return {absolute(reference, base, encoding) for reference in set(references)} - {None}


def oracle_css_links(text, url):
    """The same for a style sheet (text)."""
    references = filter(is_loaded, css_references(text))
    return {absolute(reference, url, "utf-8") for reference in references} - {None}


def parse(body):
    """The tree and the encoding, for a page with no charset in its header."""
    try:
        text, encoding = webencodings.decode(body, "utf-8", "strict")
    except UnicodeDecodeError:
        text, encoding = webencodings.decode(body, "windows-1252")
    tree = LexborHTMLParser(text)
    if body.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return tree, "utf-8"
    for meta in tree.css("meta[charset], meta[http-equiv=content-type i]"):
        in_content = re.search(r"(?i)charset=[\"']?([-\w]+)", meta.attributes.get("content") or "")
        label = meta.attributes.get("charset") or (in_content[1] if in_content else "")
        if (declared := webencodings.lookup(label)) and not declared.name.startswith("utf-16"):
            if declared.name != encoding.name:
                tree = LexborHTMLParser(webencodings.decode(body, declared)[0])
            return tree, declared.name
    return tree, encoding.name


def absolute(reference, base, encoding):
    if encoding != "utf-8" and not reference.isascii():
        # ada knows only UTF-8, but a query is sent in the page's encoding.
        path, mark, query = reference.partition("#")[0].partition("?")
        reference = path + mark + "".join(encode_in_query(c, encoding) for c in query)
    try:
        url = ada_url.join_url(base, reference.replace("\0", "%00"))
    except ValueError:
        return None
    return url.partition("#")[0] if url.startswith(("http:", "https:")) else None


def encode_in_query(character, encoding):
    if character.isascii():
        return character
    try:
        data = webencodings.encode(character, encoding)
    except UnicodeEncodeError:
        return f"%26%23{ord(character)}%3B"
    return "".join(chr(byte) if byte < 0x7F else f"%{byte:02X}" for byte in data)


def values(tree, selector, *names):
    """For each element, the first of these attributes that it has."""
    for node in tree.css(selector):
        attributes = node.attributes
        yield from [attributes[name] or "" for name in names if name in attributes][:1]


def link_references(tree):
    yield from values(tree, "a, area", "href")
    yield from values(tree, "svg a", "href", "xlink:href")
    yield from values(tree, "frame, iframe", "src")
    for content in values(tree, "meta[http-equiv=refresh i]", "content"):
        yield from refresh_references(content)


def asset_references(tree):
    for name, selector in ASSET_ATTRIBUTES.items():
        yield from values(tree, selector, name)
    yield from values(tree, "svg image, svg use, svg script, svg feImage", "href", "xlink:href")
    srcsets = list(values(tree, "img, source", "srcset"))
    for link in tree.css("link"):
        if LOADED & set((link.attributes.get("rel") or "").lower().split()):
            yield link.attributes.get("href") or ""
            srcsets.append(link.attributes.get("imagesrcset") or "")
    for srcset in srcsets:
        yield from srcset_references(srcset)
    for sheet in [*values(tree, "[style]", "style"), *(n.text() for n in tree.css("style"))]:
        yield from css_references(sheet)


def is_loaded(reference):
    return reference.strip(SPACE)[:1] not in ("", "#")


def refresh_references(content):
    content = content.lstrip(SPACE)
    rest = content.lstrip("0123456789.")
    if rest == content or not rest or rest[0] not in ";," + SPACE:
        return
    rest = rest.lstrip(SPACE)
    rest = (rest[1:] if rest.startswith((";", ",")) else rest).lstrip(SPACE)
    if not rest:
        return
    if rest[:3].lower() == "url" and rest[3:].lstrip(SPACE).startswith("="):
        rest = rest.partition("=")[2].lstrip(SPACE)
    yield rest[1:].partition(rest[0])[0] if rest.startswith(("'", '"')) else rest


def srcset_references(rest):
    while rest := rest.lstrip(SPACE + ","):
        url = re.match(f"[^{SPACE}]+", rest)[0]
        yield url.rstrip(",")
        rest = rest[len(url) :]
        in_brackets = False
        while rest and not url.endswith(",") and (in_brackets or rest[0] != ","):
            in_brackets = rest[0] != ")" if in_brackets else rest[0] == "("
            rest = rest[1:]


def css_references(text):
    import tinycss2

    def walk(tokens, strings_count=False, rule=None):
        for token in tokens:
            if token.type in ("whitespace", "comment"):
                continue
            if rule == "namespace" and token.type in ("ident", "url", "function"):
                continue
            if token.type == "url" or (
                token.type == "string" and (strings_count or rule in ("import", "url"))
            ):
                yield token.value
            elif token.type == "function" and token.lower_name == "url":
                yield from walk(token.arguments, rule="url")
            elif token.type == "function":
                image_set = token.lower_name in ("image-set", "-webkit-image-set")
                yield from walk(token.arguments, image_set)
            elif token.type.endswith("block"):
                yield from walk(token.content)
            rule = token.lower_value if token.type == "at-keyword" else None

    return walk(tinycss2.parse_component_value_list(text))
