"""Text from outside: a node's output, cleaned for display, and the files that users save."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE


def decoded(saved: bytes, errors: str = "strict") -> str:
    """Return the text of a file that a user saved: in UTF-8, or in UTF-16, as PowerShell's `>` writes it."""
    return saved.decode("utf-16" if saved.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig", errors)


def excerpt(text: str, lines: int = 20) -> str:
    """Return the last lines of a node's output, without control characters or the credentials in URLs.

    The frames of a C++ backtrace are left out too. PyTorch prints a dozen after the message, which they would push out.
    """
    text = re.sub(r"(?m)^.{0,20}frame #\d+: .*", "", text)
    text = re.sub(r"(?<=://)[^/\s]+@", "***@", printable(text))
    return "\n".join([line.rstrip() for line in text.splitlines() if line.strip()][-lines:])


def printable(text: str) -> str:
    """Return the text without terminal escapes, invalid characters, or control characters but tab and newline."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\x80-\x9f\ud800-\udfff\ufffe\uffff]", "", text)
