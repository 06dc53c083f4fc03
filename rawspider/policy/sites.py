"""Which hosts have one owner, by the Public Suffix List (https://publicsuffix.org/list/).

Host names come normalised, as a URL gives them: lower case, ASCII, IPv6 without brackets.
"""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tldextract import TLDExtract


def is_address(hostname: str) -> bool:
    """Whether this is an IP address. In the URL Standard no name ends in a number."""
    return ":" in hostname or hostname.rpartition(".")[2].isdigit()


def registrable_domain(hostname: str) -> str:
    """The public suffix and one label more, or the host itself if it has no such part."""
    name = hostname.removesuffix(".")
    if is_address(name) or name.count(".") < 2:
        return hostname
    labels = name.split(".")[-_labels_in_suffix(name) - 1 :]
    return ".".join(labels) + hostname[len(name) :]


def is_public_suffix(domain: str) -> bool:
    """Whether strangers can hold names directly under `domain`, as under `co.uk` or `github.io`."""
    name = domain.removesuffix(".")
    if is_address(name):
        return False
    return "." not in name or _labels_in_suffix(name) > name.count(".")


def _labels_in_suffix(name: str) -> int:
    # An unlisted name gives "", which counts as one label: that is the list's default rule.
    return _suffix_list()(name).suffix.count(".") + 1


@cache
def _suffix_list() -> TLDExtract:
    """The copy of the list that tldextract ships. Its import is slow, so it waits until now."""
    from tldextract import TLDExtract

    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)
