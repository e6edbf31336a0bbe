"""What PAM's account modules answer to a login, for those that go by their arguments and by files alone."""

import operator
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from cluster_setup.core.shell import sh, words
from cluster_setup.features.ssh.access.host_lists import access_conf
from cluster_setup.features.ssh.access.login import COMMENT_OUT, Denial, Files, Login, Rule, rules_of
from cluster_setup.features.ssh.access.matching import Verdict, all_of, negated

NOLOGIN, BOOT_NOLOGIN = "/etc/nologin", "/run/nologin"
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS |= {"eq": operator.eq, "ne": operator.ne}
_FLAGS = ("debug", "use_uid", "quiet", "quiet_fail", "quiet_success", "audit")


class Answer(NamedTuple):
    code: str
    """PAM's return value, as its configuration spells it."""
    denial: Denial | None = None


class Call(NamedTuple):
    """One line of the stack, asked about one login."""

    rule: Rule
    arguments: Sequence[str]
    files: Files
    login: Login

    @property
    def options(self) -> dict[str, str]:
        return {name: value for name, _, value in (argument.partition("=") for argument in self.arguments)}

    def refusal(self, advice: str, code: str = "auth_err") -> Answer:
        why = f"PAM obeys `{' '.join(self.rule.text.split())}`, at {self.rule.place}"
        return Answer(code, Denial("login-refused", why, advice, self.rule))


_SUCCESS = Answer("success")


def expired_account(login: Login) -> Denial:
    command = words("chage", "--expiredate", -1, login.account.name)
    advice = "Renew it: chage --expiredate -1 USER"
    return Denial("account-expired", "the account has expired", advice, command=command)


def nologin(path: str) -> Denial:
    """Return the denial for a nologin file. systemd's is not certain: it lasts only during a boot or a shutdown."""
    why, advice = f"{path} shuts out all but root", "Remove that file when the node is fit for use."
    return Denial("nologin", why, advice, command=words("rm", path), is_certain=path != BOOT_NOLOGIN)


def _unix(call: Call) -> Answer | None:
    account = call.login.account
    if account.has_expired:
        return Answer("acct_expired", expired_account(call.login))
    if account.password_has_expired and "no_pass_expiry" not in call.options:
        command = sh('chage --lastday "$(date +%F)" --maxdays -1 {user}', user=account.name)
        advice = "Set a new one with `passwd USER`, or end its ageing with chage."
        denial = Denial("account-expired", "the password has expired", advice, command=command)
        return Answer("new_authtok_reqd", denial)
    return None  # An account from a directory may be unknown to it.


def _nologin(call: Call) -> Answer:
    paths = [call.options["file"]] if "file" in call.options else [NOLOGIN, BOOT_NOLOGIN]
    if (path := next((path for path in paths if path in call.files), None)) and call.login.account.uid != 0:
        return Answer("auth_err", nologin(path))
    return Answer("success" if "successok" in call.options else "ignore")


def _access(call: Call) -> Answer | None:
    verdict = access_conf(call.files, call.options, call.login)
    return Answer("perm_denied", verdict) if isinstance(verdict, Denial) else _SUCCESS if verdict else None


def _listfile(call: Call) -> Answer | None:
    options, account = call.options, call.login.account
    items = {"user": {account.name}, "group": account.groups, "shell": {account.shell}}
    items |= {"rhost": {call.login.host}} if call.login.host else {}
    path, sense = options.get("file", ""), options.get("sense")
    if options.get("item") not in items or sense not in ("allow", "deny") or "apply" in options:
        return None
    if path not in call.files:
        return _SUCCESS if options.get("onerr") == "succeed" else call.refusal(f"Create {path}.", "service_err")
    listed = next((rule for rule in rules_of(call.files, path) if rule.text in items[options["item"]]), None)
    if bool(listed) == (sense == "allow"):
        return _SUCCESS
    if listed:
        why = f"pam_listfile refuses `{listed.text}`, at {listed.place}"
        return Answer("auth_err", Denial("login-refused", why, "Take that line out.", listed, COMMENT_OUT))
    wanted = {"user": "USER", "rhost": "the nodes' addresses"}.get(options["item"], f"USER's {options['item']}")
    return call.refusal(f"Add {wanted} to {path}.")


def _succeed_if(call: Call) -> Answer | None:
    terms = [argument for argument in call.arguments if argument not in _FLAGS]
    if len(terms) % 3 or "use_uid" in call.arguments:
        return None
    verdict = all_of(_holds(call.login, *terms[at : at + 3]) for at in range(0, len(terms), 3))
    if verdict is None:
        return None
    return _SUCCESS if verdict else call.refusal("Make USER meet that condition, or change the line.")


def _holds(login: Login, field: str, test: str, value: str) -> Verdict:
    account = login.account
    fields = dict.fromkeys(("user", "name", "login"), account.name) | {"uid": str(account.uid), "gid": str(account.gid)}
    fields |= {"shell": account.shell, "home": account.home, "dir": account.home}
    subject = login.host if field == "rhost" else fields.get(field)
    if subject is None:
        return None
    if test in _COMPARISONS:
        return bool(_COMPARISONS[test](int(subject), int(value))) if (subject + value).isdigit() else None
    if opposite := {"!=": "=", "!~": "=~", "notin": "in", "notingroup": "ingroup"}.get(test):
        return negated(_holds(login, field, opposite, value))
    listed = value.split(":")
    in_group = not account.groups.isdisjoint(listed) if subject == account.name else None
    tests = {"=": subject == value, "=~": fnmatchcase(subject, value), "in": subject in listed, "ingroup": in_group}
    return tests.get(test)


MODULES: dict[str, Callable[[Call], Answer | None]] = {
    "pam_access.so": _access,
    "pam_deny.so": lambda call: call.refusal("Change the lines before it, so that USER does not get that far."),
    "pam_listfile.so": _listfile,
    "pam_nologin.so": _nologin,
    "pam_permit.so": lambda call: _SUCCESS,
    "pam_succeed_if.so": _succeed_if,
    "pam_unix.so": _unix,
}
"""For each module, a function that returns its answer, or None if that cannot be known."""
