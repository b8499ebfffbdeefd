"""KEMTLS for requests, which takes a context only through an adapter.

session.mount("https://", kemtls.requests.Adapter(context))
"""

from typing import Any

from requests.adapters import HTTPAdapter

from ._context import SSLContext, is_default_of_requests

__all__ = ["Adapter"]


class Adapter(HTTPAdapter):
    """Uses `context` for every https URL, through a proxy too. The rest is `HTTPAdapter`'s."""

    def __init__(self, context: SSLContext, **settings: Any) -> None:
        self._context = context
        super().__init__(**settings)

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        super().cert_verify(conn, url, verify, cert)
        if url.lower().startswith("https"):
            conn.conn_kw["ssl_context"] = self._context
            if is_default_of_requests(conn.ca_certs):
                conn.ca_certs = None
            if is_default_of_requests(conn.ca_cert_dir):
                conn.ca_cert_dir = None
