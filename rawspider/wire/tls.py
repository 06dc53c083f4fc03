"""TLS, run over memory buffers so that it can sit on any stream: a socket, or TLS to a proxy."""

import os
import ssl
from collections import OrderedDict
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rawspider.errors import FetchError
from rawspider.wire.tcp import out_of_descriptors

if TYPE_CHECKING:
    from rawspider.wire.connection import Stream

MAX_SESSIONS = 1024
RECORD = 16 * 1024  # The most that one record holds (RFC 8446 section 5.1).


class TLSClient:
    """Whom we trust, who we are, and the sessions that we can resume."""

    def __init__(
        self, cacert: str | None, insecure: bool, cert: str | None = None, key: str | None = None
    ) -> None:
        self.context = context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["http/1.1"])
        # Python's defaults turn away older servers that curl and browsers talk to.
        context.set_ciphers("DEFAULT")
        context.options |= ssl.OP_LEGACY_SERVER_CONNECT | ssl.OP_NO_RENEGOTIATION
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        path = ""
        try:
            if insecure:
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
            else:
                path = cacert or os.environ.get("SSL_CERT_FILE") or _certifi()
                context.load_verify_locations(path)
            if cert:
                path = f"{cert} with {key}" if key else cert
                context.load_cert_chain(cert, key, password=_refuse_password)
            if path := os.environ.get("SSLKEYLOGFILE", ""):
                os.close(os.open(path, os.O_CREAT | os.O_APPEND | os.O_WRONLY, 0o600))
                context.keylog_filename = path
        except ssl.SSLError as error:
            problem = _reason(error) if error.reason else "expected a certificate and key in PEM"
            raise ValueError(f"cannot use {path} for TLS: {problem}") from None
        except OSError as error:
            if out_of_descriptors(error):
                raise
            raise ValueError(f"cannot use {path} for TLS: {error.strerror}") from None
        # A resumed session skips the check of the host name, so the name is part of the key.
        self.sessions: OrderedDict[tuple[str, int], ssl.SSLSession] = OrderedDict()

    def wrap(self, inner: Stream, host: str, port: int) -> TLSStream:
        return TLSStream(self, inner, host, port)


def _certifi() -> str:
    import certifi

    return certifi.where()


def _refuse_password() -> str:
    raise ValueError("the client key is encrypted: decrypt it with `openssl pkey` first")


def _reason(error: ssl.SSLError) -> str:
    return (error.reason or "unknown error").lower().replace("_", " ")


class TLSStream:
    def __init__(self, client: TLSClient, inner: Stream, host: str, port: int) -> None:
        self.ended_cleanly = False  # Whether close_notify came, proving that nothing was cut off.
        self._inner = inner
        self._sessions = client.sessions
        self._peer = host, port
        self._session_saved = False
        self._failure: FetchError | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        try:
            self._tls = client.context.wrap_bio(
                self._incoming,
                self._outgoing,
                server_hostname=host.removesuffix("."),
                session=client.sessions.get(self._peer),
            )
        except ValueError:
            raise FetchError("tls", f"TLS cannot name the host {host}") from None

    def handshake(self, received: bytes) -> bool:
        """Take the handshake as far as the bytes received allow. True once it is complete."""
        self._incoming.write(received)
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        except ssl.SSLCertVerificationError as error:
            problem = error.verify_message.rstrip(".")
            raise FetchError(
                "certificate", f"bad certificate for {self._peer[0]}: {problem}"
            ) from None
        except ssl.SSLError as error:
            self._sessions.pop(self._peer, None)
            raise self._error(error) from None
        finally:
            self._flush()
        return True

    @property
    def buffered(self) -> bool:
        """Whether `read` has news that the socket will not announce."""
        return self._has_news() or self._inner.buffered

    def _has_news(self) -> bool:
        return bool(self._incoming.pending or self.ended_cleanly or self._failure)

    def _error(self, error: ssl.SSLError) -> FetchError:
        problem = _reason(error)
        if error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            problem += " (is this port plain http?)"
        return FetchError("tls", f"TLS with {self._peer[0]} failed: {problem}")

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._inner.write(self._outgoing.read())

    def write(self, data: bytes) -> None:
        with suppress(ssl.SSLError):  # The next read will tell.
            self._tls.write(data)
        self._flush()

    def read(self) -> bytes | None:
        """As `TCPStream.read`. Bytes on the socket may be half a record, or a session ticket."""
        received = None
        if not self._has_news() and (received := self._inner.read()):
            self._incoming.write(received)
        if data := self._decrypt():
            self._save_session()
            return data
        if self._failure:
            raise self._failure
        return b"" if self.ended_cleanly or received == b"" else None

    def _decrypt(self) -> bytes:
        records = []
        try:
            while self._incoming.pending and not self._failure:
                if not (record := self._tls.read(RECORD)):
                    self.ended_cleanly = True
                    break
                records.append(record)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.ended_cleanly = True
        except ssl.SSLError as error:
            self._failure = self._error(error)
        self._flush()
        return b"".join(records)

    def _save_session(self) -> None:
        # In TLS 1.3 the ticket follows the handshake, so it is there only once data has come.
        if not self._session_saved and (session := self._tls.session):
            self._session_saved = True
            self._sessions[self._peer] = session
            self._sessions.move_to_end(self._peer)
            if len(self._sessions) > MAX_SESSIONS:
                self._sessions.popitem(last=False)

    def describe(self) -> dict[str, Any]:
        """What was agreed in the handshake."""
        peer: dict[str, Any] = self._tls.getpeercert() or {}

        def name(part: str) -> str:
            return ", ".join(f"{key}={value}" for each in peer[part] for key, value in each)

        return {
            "version": self._tls.version(),
            "cipher": (self._tls.cipher() or [None])[0],
            "alpn": self._tls.selected_alpn_protocol(),
            "resumed": self._tls.session_reused,
            "certificate": {
                "subject": name("subject"),
                "issuer": name("issuer"),
                "names": [value for _, value in peer.get("subjectAltName", ())],
                "expires": peer["notAfter"],
            }
            if peer
            else None,
        }

    def close(self) -> None:
        with suppress(ssl.SSLError):  # Send close_notify, but do not wait for the server's.
            self._tls.unwrap()
        self._flush()
        self._inner.close()
