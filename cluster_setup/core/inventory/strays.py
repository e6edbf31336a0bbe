"""Stray characters: what an input method or a web page puts in place of ASCII, such as a full-width colon."""

import re
import unicodedata
from collections.abc import Sequence

from cluster_setup.core.inventory.markers import MarkedSettings

_INVISIBLE = "\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
_SPACES = "\u00a0\u2000-\u200a\u202f\u205f\u3000"
# The ASCII meant by those stray characters for which Unicode's compatibility mapping gives none.
_ASCII_FOR = {
    "\u2018\u2019": "'",
    "\u201c\u201d\u300c\u300d": '"',
    "\u2010\u2011\u2012\u2013\u2014\u2015\u2212": "-",
    "\u3001": ",",
    "\u3002\uff61": ".",
    "\u3010\u3014": "[",
    "\u3011\u3015": "]",
    "\u300a\u3008": "<",
    "\u300b\u3009": ">",
    "\u301c": "~",
    "\u2236": ":",
    "\uffe5": "$",
}
STRAY = re.compile(f"[{_INVISIBLE}{_SPACES}{''.join(_ASCII_FOR)}\ufe50-\ufe57\uff01-\uff5e]")
CURLY_QUOTE = re.compile("[\u2018\u2019\u201c\u201d]")
FALSE_INDENT = re.compile(f"[ ]*([{_SPACES}{_INVISIBLE}])")
_UNSEEN = re.compile(f"[{_INVISIBLE}]")
_FALSE_SYNTAX = re.compile(f"^{CURLY_QUOTE.pattern}|[{_SPACES}](?=#)|(?<=\\s)\uff03|{_UNSEEN.pattern}")
_FALSE_KEY = re.compile(f"^[{_SPACES}]|\uff1a|{_UNSEEN.pattern}")
# A letter of another script, or English as it is typeset.
_PROSE = re.compile("[^\\W\x00-\x7f\uff01-\uff5e]|(?<=[A-Za-z])\u2019(?=[a-z])| [\u2013\u2014] ")

_PASSWORDS = {"ssh_password", "ssh_key_password", "_sudo_password"}
# Keys whose values we ignore or only pass on. The last two occur in YAML files that settings name.
_OPAQUE = {"vars", "ssh_paramiko_connect_kwargs", "name", "prefix"}


def describe_stray(character: str) -> str:
    """Name a stray character, and say what to type in its place."""
    name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
    if _UNSEEN.match(character):
        return f"there is an invisible {name}; delete it"
    meant = next((plain for strays, plain in _ASCII_FOR.items() if character in strays), None)
    meant = meant or unicodedata.normalize("NFKC", character)
    if meant == " ":
        return f"there is a {name}; type an ordinary space in its place"
    return f"there is a {character} ({name}); type {meant} in its place"


def refuse_strays(text: str) -> None:
    """Raise ValueError if the text, which can only be ASCII, has a stray character."""
    if stray := STRAY.search(text):
        raise ValueError(describe_stray(stray[0]))


def is_prose(text: str) -> bool:
    """Return whether the text has letters outside ASCII or typeset punctuation, so that strays may belong in it."""
    return bool(_PROSE.search(text))


def stray_in_key(keys: Sequence[str], text: str, quoted: bool) -> str | None:
    """Return the first stray character in a mapping's key, if any. `keys` lead from the top to that mapping."""
    if _is_opaque([*keys, text]):
        found = None if quoted else _FALSE_KEY.search(text)
    else:
        found = STRAY.search(text.strip() if quoted else text.rstrip())
    return found[0] if found else None


def stray_in_value(marked: MarkedSettings, keys: Sequence[str], text: str, quoted: bool) -> str | None:
    """Return the first stray character that cannot be intended in the value to which `keys` lead, if any.

    Names, versions and addresses never have one. Free text and paths may, in quotes or as part of prose.
    """
    if _is_opaque(keys) and list(keys) != ["vars"]:
        return None
    setting = _setting(marked, keys)
    text = text if setting in _PASSWORDS else text.strip()
    if not quoted:
        is_free = setting in marked.texts | marked.paths or "/" in text
        found = (_FALSE_SYNTAX if is_free and is_prose(text) else STRAY).search(text)
    elif setting in marked.texts:
        found = None
    else:
        lines = (line.partition("#")[0].strip() for line in text.split("\n"))
        searches = ((_UNSEEN if setting in marked.paths or is_prose(line) else STRAY).search(line) for line in lines)
        found = next(filter(None, searches), None)
    return found[0] if found else None


def may_be_meant(marked: MarkedSettings, keys: Sequence[str], text: str) -> bool:
    """Return whether the value is free text or a path, and its stray characters stand for no YAML syntax."""
    is_free = _setting(marked, keys) in marked.texts | marked.paths and keys[-1] not in marked.by_name
    return is_free and text == text.strip() and not _FALSE_SYNTAX.search(text)


def _setting(marked: MarkedSettings, keys: Sequence[str]) -> str:
    """Return the setting to which the keys lead: the last of them, unless that is a name that the user chose."""
    return keys[-2] if len(keys) > 1 and keys[-2] in marked.by_name else "".join(keys[-1:])


def _is_opaque(keys: Sequence[str]) -> bool:
    """Return whether the keys lead to data that we ignore or only pass on."""
    top = "".join(keys[:1])
    return top in _OPAQUE or (top.startswith("_") and not top.startswith("_sudo"))
