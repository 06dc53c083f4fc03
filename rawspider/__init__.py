"""A raw-socket HTTP/1.1 crawler in pure Python."""

__version__ = "0.1.0"
