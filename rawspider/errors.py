"""The exceptions that cross from one part of the crawler to another."""


class FetchError(Exception):
    """Why a request did not get a whole reply. It is data on the page, never raised at the user.

    `kind` is a stable name for programs; `message` is one line for people.
    """

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message


class InvalidURL(ValueError):
    """Text that the URL Standard cannot parse."""


class UnsupportedScheme(InvalidURL):
    """A URL that is neither http nor https, such as `mailto:`."""


class Skip(Exception):
    """Raised by a hook to drop the request, the body or the later stages of the pipeline."""
