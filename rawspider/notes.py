"""Every name that can appear in `page.notes`, with what it means and the rule that was broken."""

from typing import NamedTuple


class Note(NamedTuple):
    section: str  # What the server departed from. Empty if the note is only a remark of ours.
    explanation: str


NOTES: dict[str, Note] = {
    # The head.
    "junk_before_status": Note(
        "RFC 9112 section 2.1", "A few bytes came before the status line, and were skipped."
    ),
    "malformed_status_line": Note(
        "RFC 9112 section 4", "The status line has an odd version, letter case or spacing."
    ),
    "bare_lf": Note("RFC 9112 section 2.2", "A line ends in LF alone, which was read as CRLF."),
    "bare_cr": Note("RFC 9112 section 2.2", "A CR has no LF after it, and was read as a space."),
    "control_character": Note(
        "RFC 9110 section 5.5", "A vertical tab or form feed in a header was read as a space."
    ),
    "indented_header": Note(
        "RFC 9112 section 2.2", "The first header starts with whitespace, which was dropped."
    ),
    "folded_header": Note(
        "RFC 9112 section 5.2", "A header runs on over several lines, which were joined."
    ),
    "space_before_colon": Note(
        "RFC 9112 section 5.1", "Whitespace between a header's name and its colon was dropped."
    ),
    "bad_header_line": Note(
        "RFC 9112 section 5", "A line has no colon or no valid name, and was ignored."
    ),
    "unfinished_head": Note(
        "RFC 9112 section 2.1", "The server closed before the blank line of a reply with no body."
    ),
    # Framing.
    "repeated_length": Note(
        "RFC 9110 section 8.6", "Content-Length is given more than once, with the same value."
    ),
    "malformed_length": Note(
        "RFC 9110 section 8.6",
        "Content-Length has a stray character, or is over our limit of 18 digits.",
    ),
    "length_with_chunked": Note(
        "RFC 9112 section 6.2", "The reply is chunked and has a Content-Length, which was ignored."
    ),
    "odd_transfer_encoding": Note(
        "RFC 9112 sections 6.1 and 7.4",
        "Transfer-Encoding is something other than a single chunked.",
    ),
    "malformed_chunk": Note(
        "RFC 9112 section 7.1", "A line between chunks has stray spaces or ends in LF alone."
    ),
    "extra_bytes": Note(
        "RFC 9112 section 6.3", "Bytes followed the end of the reply, and were discarded."
    ),
    "unconfirmed_end": Note(
        "RFC 9112 section 9.8", "TLS ended with no close_notify, so the body may have been cut."
    ),
    # Content codings.
    "unknown_coding": Note(
        "RFC 9110 section 12.5.3", "The body is in a coding that we cannot undo, and was left so."
    ),
    "coding_not_applied": Note(
        "RFC 9110 section 8.4", "The body is labelled as compressed, but is plain."
    ),
    "wrong_coding": Note(
        "RFC 9110 section 8.4", "The body is compressed in another format than its label says."
    ),
    "raw_deflate": Note("RFC 9110 section 8.4.1.2", "The deflate body lacks its zlib wrapper."),
    "junk_after_coding": Note(
        "RFC 9110 section 8.4.1", "Bytes followed the end of the compressed data, and were dropped."
    ),
    # Remarks.
    "stale_connection": Note(
        "", "The server closed a kept connection as we used it. An idempotent request is resent."
    ),
    "charset_guessed": Note(
        "", "The page names no charset and is not UTF-8, so it was read as windows-1252."
    ),
    "credentials_withheld": Note(
        "", "Your password, cookies or headers were not sent, as you did not name this origin."
    ),
    "body_not_read": Note("", "Only the status was wanted, so the body was not read."),
}
