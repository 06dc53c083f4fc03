"""The host of a URL: a domain, an IPv4 address or an IPv6 address (URL Standard, section 3)."""

from rawspider.errors import InvalidURL

_FORBIDDEN_IN_DOMAIN = frozenset([*map(chr, range(0x21)), *"#%/:<>?@[\\]^|\x7f"])
_DIGITS = {8: "01234567", 10: "0123456789", 16: "0123456789abcdef"}
_JOINERS = "\u200c\u200d"
_RIGHT_TO_LEFT = ("R", "AL", "AN")
_PUNYCODE_PREFIX = "xn--"

# Punycode takes quadratic time, and DNS could not carry a name of a quarter of this length.
MAX_INTERNATIONAL_NAME = 1024


def parse_domain(text: str) -> str:
    """Serialise a percent-decoded host. One that ends in a number is an IPv4 address."""
    domain = text.lower() if text.isascii() else _to_ascii(text)
    if not domain:
        raise InvalidURL("the host is empty")
    if forbidden := _FORBIDDEN_IN_DOMAIN.intersection(domain):
        raise InvalidURL(f"a host cannot contain {min(forbidden)!r}")
    labels = domain.removesuffix(".").split(".")
    if labels[-1].isdigit() or _ipv4_number(labels[-1]) is not None:
        return _parse_ipv4(labels)
    return domain


def _parse_ipv4(parts: list[str]) -> str:
    """The last part fills the bytes that the others leave, so `127.1` is `127.0.0.1`."""
    if len(parts) > 4:
        raise InvalidURL("an IPv4 address has at most four parts")
    address = b""
    for position, part in enumerate(parts, 1):
        size = 4 - len(address) if position == len(parts) else 1
        number = _ipv4_number(part)
        if number is None:
            raise InvalidURL("the host ends in a number but is not an IPv4 address")
        if number >= 256**size:
            raise InvalidURL("a part of the IPv4 address is too large")
        address += number.to_bytes(size)
    return ".".join(map(str, address))


def _ipv4_number(text: str) -> int | None:
    """Read a number as C does: hexadecimal after `0x`, octal after `0`."""
    radix = 16 if text.startswith("0x") else 8 if text.startswith("0") else 10
    digits = text.removeprefix("0x")
    if not text or digits.strip(_DIGITS[radix]):
        return None
    # Twelve digits are too large in any radix, and int() refuses thousands.
    return int(digits.lstrip("0")[:12] or "0", radix)


def parse_ipv6(text: str) -> str:
    """Serialise an address in brackets, in the shortest form (RFC 5952)."""
    import ipaddress

    if not text.endswith("]"):
        raise InvalidURL("the IPv6 address does not end with ']'")
    if "%" in text:
        raise InvalidURL("an IPv6 address in a URL cannot name a zone")
    try:
        address = ipaddress.IPv6Address(text[1:-1])
    except ValueError:
        raise InvalidURL("the text in brackets is not an IPv6 address") from None
    if address.ipv4_mapped:  # Python writes these with dots, which the URL Standard never does.
        high, low = divmod(int(address.ipv4_mapped), 0x10000)
        return f"[::ffff:{high:x}:{low:x}]"
    return f"[{address}]"


def _to_ascii(name: str) -> str:
    """ToASCII of UTS 46, without its checks of hyphens and lengths, as the URL Standard asks."""
    import unicodedata

    import idna

    try:
        mapped = idna.uts46_remap(_bounded(name), std3_rules=False)
        labels = [_decode_label(label) for label in _bounded(mapped).split(".")]
        bidi = any(unicodedata.bidirectional(char) in _RIGHT_TO_LEFT for char in "".join(labels))
        for label in filter(None, labels):
            _check_label(label, bidi)
    except ValueError as error:
        raise InvalidURL(f"invalid international host name: {error}") from None
    return ".".join(map(_encode_label, labels))


def _bounded(name: str) -> str:
    if len(name) > MAX_INTERNATIONAL_NAME:
        raise ValueError(f"longer than {MAX_INTERNATIONAL_NAME} characters")
    return name


def _check_label(label: str, bidi: bool) -> None:
    """The validity criteria of UTS 46, section 4.1. `bidi` is said of the whole name."""
    import idna

    if label.startswith(_PUNYCODE_PREFIX) or idna.uts46_remap(label, std3_rules=False) != label:
        raise ValueError("Punycode for a label that is not in normal form")
    idna.check_initial_combiner(label)
    for position, char in enumerate(label):
        if char in _JOINERS and not idna.valid_contextj(label, position):
            raise ValueError("a joiner where no script needs one")
    if bidi:
        idna.check_bidi(label, check_ltr=True)


def _decode_label(label: str) -> str:
    if not label.startswith(_PUNYCODE_PREFIX):
        return label
    decoded = label.removeprefix(_PUNYCODE_PREFIX).encode("ascii").decode("punycode")
    if decoded.isascii():
        raise ValueError("Punycode for a label that needs none")
    if _encode_label(decoded) != label:  # Python's codec lets a leading hyphen pass.
        raise ValueError("malformed Punycode")
    return decoded


def _encode_label(label: str) -> str:
    return label if label.isascii() else _PUNYCODE_PREFIX + label.encode("punycode").decode()
