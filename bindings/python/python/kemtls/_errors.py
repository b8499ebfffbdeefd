"""The one exception that `ssl` lacks."""

import ssl


# anyio reports a plain SSLEOFError to httpx as the end of the data, and this base as a failure.
class TruncatedError(ssl.SSLEOFError, ssl.SSLSyscallError):
    """The stream ended without `close_notify`, so data may be missing."""

    __module__ = "kemtls"
