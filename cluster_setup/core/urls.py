"""Tell a URL from a path, and take the secrets out of URLs."""

import re


def is_web_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def without_logins(text: str) -> str:
    """Return the text with the `user:password@` of each URL removed."""
    return re.sub(r'(?<=://)[^/\s"]*@', "", text)


def without_secrets(url: str) -> str:
    """Return the URL without its login or its `/t/TOKEN` part."""
    return re.sub(r"/t/[\w-]+(?=/|$)", "", without_logins(url), count=1)
