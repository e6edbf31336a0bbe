"""URLs without their secrets."""

import re


def without_logins(text: str) -> str:
    return re.sub(r'(?<=://)[^/\s"]*@', "", text)


def public(url: str) -> str:
    """Without a login or a token."""
    return re.sub(r"/t/[\w-]+(?=/|$)", "", without_logins(url), count=1)
