"""The version, which the package's metadata and the User-Agent header both take from here."""

__version__ = "0.1.0"
