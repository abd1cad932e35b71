"""Which servers Remit trusts, in one way on every Python."""

import ssl
from pathlib import Path

# Python 3.13 turned this on. It refuses certificates that lack an optional extension, as those of
# many private authorities do, and that Python 3.11, librdkafka and Java all accept.
PEDANTRY = ssl.VERIFY_X509_STRICT


def trusting(ca_file: Path | None = None) -> ssl.SSLContext:
    """A client's context, which checks the chain, the dates and the host's name."""
    return lenient(ssl.create_default_context(cafile=ca_file))


def lenient(context: ssl.SSLContext) -> ssl.SSLContext:
    context.verify_flags &= ~PEDANTRY
    return context


def distrust(error: BaseException | None) -> str | None:
    """Why a certificate was refused, if that lies behind a library's error."""
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return error.verify_message.rstrip(".")
        error = error.__cause__ or error.__context__
    return None
