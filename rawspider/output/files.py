"""`--save`: bodies stream to files, which conditional requests keep fresh (RFC 9110 section 13)."""

import errno
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from rawspider.content.links import XHTML, kind_of
from rawspider.errors import FetchError
from rawspider.messages import Request, Response, parse_content_type
from rawspider.output import Output
from rawspider.output.file_index import Copy, Index, Redirect
from rawspider.output.file_names import digest, name_for
from rawspider.output.file_tree import OURS, Tree
from rawspider.page import MAX_IN_MEMORY, Page

HELD = 512 * 1024  # Bytes of a body kept in memory. Most are smaller, and take a single write.

# With these the user is asking something of their own, which the answer must be left to.
_OWN_QUESTIONS = ("if-none-match", "if-modified-since", "range")
# These are the disk's trouble and end the crawl. Any other failure to name a file is one page's.
_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)


class Folder(Output):
    def __init__(self, path: str, convert_links: bool = False) -> None:
        self._converting = convert_links
        self._encoding: str | None = None  # The charset that the user insists on.
        self._failed = False
        self._tree = Tree(path)
        try:
            self._index = Index(self._tree)
        except BaseException:
            self._tree.close()
            raise

    def make_conditional(self, request: Request) -> Copy | None:
        """If the URL has a sound copy, ask for the body only if it differs, and return the copy."""
        copy, headers = self._index.copies.get(request.url), request.headers
        if not (copy and (copy.etag or copy.last_modified) and _is_plain_get(request)):
            return None
        if any(name in headers for name in _OWN_QUESTIONS) or not self._is_sound(copy):
            return None
        if copy.etag:
            headers.add("If-None-Match", copy.etag)
        if copy.last_modified:
            headers.add("If-Modified-Since", copy.last_modified)
        return copy

    def draft(self, response: Response) -> Draft | None:
        """Somewhere to write the body, if it is the whole of what its URL names."""
        if response.status in (200, 203) and _is_plain_get(response.request):
            return Draft(self, response)
        return None

    def restore(self, page: Page, copy: Copy) -> Iterator[bytes]:
        """Make a 304's page stand for the body as it first came. Returns that body, unread."""
        if not self._is_sound(copy):
            raise FetchError("not_saved", f"{self._tree.path(copy.file)} changed during the crawl")
        page._set_type(copy.content_type or "")
        if copy.x_robots_tag and "x-robots-tag" not in page.headers:
            page.headers.add("X-Robots-Tag", copy.x_robots_tag)
        original = self._lasting_original(copy)
        page.file, page._stored = Path(self._tree.path(copy.file)), Path(self._tree.path(original))
        return self._read(original)

    def page(self, page: Page) -> None:
        self._encoding = page._override
        if page.location and _is_plain_get(page.request):
            redirect = Redirect(str(page.url), page.location)
            # A passing redirect, as to a login form, does not displace what we have.
            holds = page.status in (301, 308) or page.url not in self._index.copies
            if holds and self._index.redirects.get(page.url) != redirect:
                self._index.add(redirect)

    def flush(self) -> None:
        self._index.flush()

    def close(self) -> None:
        with closing(self._tree):
            if self._failed:  # The first failure is the one to tell of.
                with suppress(OSError):
                    self._index.flush()
                return
            with closing(self._index):
                if self._converting:
                    self._convert_links()

    def _is_sound(self, copy: Copy) -> bool:
        """Whether its files are as we left them. The index cannot make us touch any others."""
        if copy.file != name_for(copy.url, _type_of(copy)[0]):
            return False
        size_of = self._tree.size_of
        if copy.converted_size is None:
            return size_of(copy.file) == copy.size
        return size_of(copy.file) == copy.converted_size and size_of(_original(copy)) == copy.size

    def _read(self, name: str) -> Iterator[bytes]:
        try:
            yield from self._tree.read(name)
        except OSError as error:
            message = f"cannot read {self._tree.path(name)}: {_cause(error)}"
            raise FetchError("not_saved", message) from None

    def _publish(self, draft: str, copy: Copy) -> None:
        try:
            self._tree.publish(draft, copy.file)
        except (OSError, UnicodeError) as error:
            if isinstance(error, OSError) and error.errno in _OF_THE_DISK:
                raise self._failure(error, copy.file) from None
            message = f"cannot save {self._tree.path(copy.file)}: {_cause(error)}"
            raise FetchError("not_saved", message) from None
        if old := self._index.copies.get(copy.url):
            if old.file.lower() != copy.file.lower() and self._is_sound(old):  # A new type.
                self._tree.remove(old.file)
            if old.converted_size is not None:
                self._tree.remove(_original(old))
        self._index.add(copy)

    def _failure(self, error: OSError, name: str) -> OSError:
        self._failed = True
        return OSError(error.errno, error.strerror, self._tree.path(name))

    def _lasting_original(self, copy: Copy) -> str:
        """The file that holds the body as it came, and still will after links are converted."""
        copy = self._index.copies[copy.url]
        if copy.converted_size is None:
            if not (self._converting and _is_convertible(copy)):
                return copy.file
            try:
                self._tree.write(_original(copy), b"".join(self._tree.read(copy.file)))
            except OSError as error:
                raise self._failure(error, _original(copy)) from None
            self._index.add(copy._replace(converted_size=copy.size))
        return _original(copy)

    def _convert_links(self) -> None:
        """Each page is made afresh from its original, so doing it twice does no harm."""
        from rawspider.content.rewrite import rewrite
        from rawspider.output.offline import Targets

        tree, index = self._tree, self._index
        copies = list(filter(self._is_sound, index.copies.values()))
        targets = Targets({copy.url: copy.file for copy in copies}, index.redirects)
        for copy in filter(_is_convertible, copies):
            media_type, label = _type_of(copy)
            kind = kind_of(media_type, b"")
            assert kind is not None
            body = b"".join(tree.read(self._lasting_original(copy)))
            links = targets.links_from(copy.file)
            body = rewrite(body, kind, copy.url, label, self._encoding, links, media_type == XHTML)
            if body != b"".join(tree.read(copy.file)):
                # The index goes first, so that a converted page can never pass for an original.
                index.add(copy._replace(converted_size=len(body)))
                index.flush()
                tree.write(copy.file, body)


class Draft:
    """A body on its way to a file."""

    __slots__ = ("_folder", "_response", "_name", "_start", "_unwritten", "_size")

    def __init__(self, folder: Folder, response: Response) -> None:
        self._folder = folder
        self._response = response
        self._name = folder._tree.new_draft()
        self._start: bytes | None = None  # The first HELD bytes, once any have been written.
        self._unwritten = bytearray()
        self._size = 0

    def write(self, piece: bytes | bytearray) -> None:
        self._unwritten += piece
        self._size += len(piece)
        if len(self._unwritten) > HELD:
            self._spill()

    def commit(self, page: Page) -> None:
        """The body is whole: give it its name. Raises FetchError if that name cannot be had."""
        folder = self._folder
        start, copy = self._spill(), self._copy()
        folder._publish(self._name, copy)
        page.file = Path(folder._tree.path(copy.file))
        if len(start) == self._size:
            page._pieces = [start]
        else:
            page._stored = Path(folder._tree.path(folder._lasting_original(copy)))

    def abandon(self) -> bytes:
        """Leave no file. Returns the start of what arrived."""
        self._folder._tree.remove(self._name)
        return self._beginning()

    def _beginning(self) -> bytes:
        return self._start or bytes(memoryview(self._unwritten)[:HELD])

    def _spill(self) -> bytes:
        self._start = self._beginning()
        try:
            self._folder._tree.append(self._name, self._unwritten)
        except OSError as error:
            raise self._folder._failure(error, self._copy().file) from None
        return self._start

    def _copy(self) -> Copy:
        url, field = str(self._response.url), self._response.headers.get
        content_type = field("content-type")
        media_type = parse_content_type(content_type or "")[0]
        if media_type is None and kind_of(None, self._beginning()):
            content_type = media_type = "text/html"
        validators = field("etag"), field("last-modified")
        file = name_for(url, media_type)
        return Copy(url, file, self._size, content_type, *validators, field("x-robots-tag"))


def _is_plain_get(request: Request) -> bool:
    return request.method == "GET" and request.body is None


def _type_of(copy: Copy) -> tuple[str | None, str | None]:
    return parse_content_type(copy.content_type or "")


def _is_convertible(copy: Copy) -> bool:
    return copy.size <= MAX_IN_MEMORY and kind_of(_type_of(copy)[0], b"") is not None


def _original(copy: Copy) -> str:
    return f"{OURS}/originals/{digest(copy.url)}"


def _cause(error: OSError | UnicodeError) -> str:
    if isinstance(error, UnicodeError):
        return "the system's encoding for file names cannot spell it"
    return str(error) if isinstance(error, ValueError) else (error.strerror or "").lower()
