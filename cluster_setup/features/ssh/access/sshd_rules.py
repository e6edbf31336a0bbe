"""The settings of sshd's that keep out a user who has our key: an Ed25519 key in ~/.ssh/authorized_keys."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from cluster_setup.features.ssh.access.login import COMMENT_OUT, Denial, Login
from cluster_setup.features.ssh.access.matching import Verdict, all_of, any_of, pattern_list, wildcard
from cluster_setup.features.ssh.access.sshd_config import Directive, Settings, matches_address, matches_host

_Lines = Mapping[str, list[Directive] | None]
_KEYS = ".ssh/authorized_keys"


def sshd_denials(settings: Settings, lines: _Lines, login: Login) -> Iterator[Denial]:
    """Yield what stands in the login's way among sshd's settings for it. `lines` are those that set each keyword."""
    yield from _lists(settings, lines, login)
    for keyword, verdict, remedy in _single_settings(settings, login):
        if verdict is not False:
            exception = f"`Match Address {login.network}` and below it `{remedy}`"
            advice = f"Change that line, or exempt the cluster: put {exception} before sshd's other Match blocks."
            denial = _denial(keyword, settings, next(iter(lines.get(keyword) or ()), None), advice, COMMENT_OUT)
            yield replace(denial, is_certain=bool(verdict))


def _lists(settings: Settings, lines: _Lines, login: Login) -> Iterator[Denial]:
    account = login.account

    def is_user(pattern: str) -> Verdict:
        user, at, hosts = pattern.rpartition("@")
        if not at:
            return wildcard(account.name, pattern)
        return all_of([wildcard(account.name, user), pattern_list(hosts, is_source)])

    def is_source(pattern: str) -> Verdict:
        return any_of([matches_address(login.source, pattern), matches_host(login, pattern)])

    def is_group(pattern: str) -> Verdict:
        return any(wildcard(group, pattern) for group in account.groups)

    tests: dict[str, Callable[[str], Verdict]] = {"users": is_user, "groups": is_group}
    for kind, matches in tests.items():
        deny, allow = f"deny{kind}", f"allow{kind}"
        for entry in filter(matches, settings.get(deny, ())):
            line = next((line for line in lines.get(deny) or () if entry in line.arguments), None)
            edit = COMMENT_OUT if line and len(line.arguments) == 1 else ""  # The line's other entries must stay.
            yield _denial(deny, settings, line, f"Take `{entry}` out of that line, or narrow it.", edit)
        if allow in settings and any_of(map(matches, settings[allow])) is False:
            advice, entry = (
                f"Add USER@{login.network} to that line, or USER alone to allow logins from anywhere.",
                f"{account.name}@{login.network}",
            )
            if kind == "groups":
                advice = (
                    "Give USER one of those groups, by `groups` in the inventory, or add a group of USER's to the line."
                )
                entry = account.name if account.name in account.groups else ""
            edit = rf"s|^\s*\w*[[:space:]=]*|&{entry} |" if entry else ""
            yield _denial(allow, settings, next(iter(lines.get(allow) or ()), None), advice, edit)


def _single_settings(settings: Settings, login: Login) -> list[tuple[str, Verdict, str]]:
    """Return each keyword, whether its value refuses the login, and a line that would not."""

    def value(keyword: str, default: str) -> str:
        return " ".join(settings.get(keyword, [default]))

    def refuses_key(is_so: bool, but_for: str = "hostbasedauthentication") -> Verdict:
        """Return `is_so`, but None in place of True if sshd has another way in, so the key may not be needed."""
        others = {value(but_for, "no"), value("hostbasedauthentication", "no")}
        return is_so and (others <= {"no", "none"} or None)

    account, command = login.account, value("forcecommand", "none")
    root_is_refused = account.uid == 0 and value("permitrootlogin", "yes") in ("no", "forced-commands-only")
    methods = value("authenticationmethods", "any").split()
    files = {_keys_file(path, login) for path in value("authorizedkeysfile", _KEYS).split()}
    misses_keys = _keys_file(_KEYS, login) not in files
    # Any other command may be a wrapper, which goes on to run what was asked for.
    runs_nothing = bool(re.match(r"(\S*/)?(internal-sftp|sftp-server|nologin|false|true)( |$)", command))
    return [
        ("refuseconnection", value("refuseconnection", "no") == "yes", "RefuseConnection no"),
        ("permitrootlogin", root_is_refused, "PermitRootLogin prohibit-password"),
        ("pubkeyauthentication", refuses_key(value("pubkeyauthentication", "yes") == "no"), "PubkeyAuthentication yes"),
        (
            "authenticationmethods",
            refuses_key(not {"any", "publickey"} & set(methods)),
            "AuthenticationMethods publickey",
        ),
        ("authorizedkeysfile", refuses_key(misses_keys, "authorizedkeyscommand"), f"AuthorizedKeysFile {_KEYS}"),
        (
            "pubkeyacceptedalgorithms",
            refuses_key(not _accepts_ed25519(value("pubkeyacceptedalgorithms", "*"))),
            "PubkeyAcceptedKeyTypes +ssh-ed25519",  # The name that every release knows.
        ),
        ("maxsessions", value("maxsessions", "10") == "0", "MaxSessions 10"),
        ("forcecommand", command != "none" and (runs_nothing or None), "ForceCommand none"),
        ("chrootdirectory", value("chrootdirectory", "none") not in ("none", "/") and None, "ChrootDirectory none"),
    ]


def _accepts_ed25519(algorithms: str) -> bool:
    """Return whether a list admits our key. sshd prints a whole list, but a line may add to or cut the default."""
    is_listed = any(wildcard("ssh-ed25519", pattern) for pattern in algorithms.lstrip("-").split(","))
    return algorithms.startswith(("+", "^")) or is_listed != algorithms.startswith("-")


def _keys_file(path: str, login: Login) -> str:
    account = login.account
    tokens = {"%h": account.home, "%u": account.name, "%U": str(account.uid)}
    path = re.sub("%[huU]", lambda token: tokens[token[0]], path.strip('"').removeprefix("~/"))
    ours = posixpath.normpath(posixpath.join(account.home, _KEYS))
    path = posixpath.normpath(posixpath.join(account.home, path))
    return ours if wildcard(ours, path) else path


def _denial(keyword: str, settings: Settings, line: Directive | None, advice: str, edit: str) -> Denial:
    if line is None:
        why = f"sshd has the setting `{keyword} {' '.join(settings[keyword])}`"
        return Denial("sshd-override", why, advice, keyword=keyword)
    why = f"sshd obeys `{line.rule.text}`, at {line.rule.place}"
    return Denial("sshd-override", why, advice, line.rule, edit, keyword=keyword, in_match=bool(line.criteria))
