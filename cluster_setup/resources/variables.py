"""Shell text that sets variables, including those of scripts that are not safe to source."""

import shlex
from collections.abc import Iterator, Sequence
from posixpath import join as under
from shlex import quote

from cluster_setup.inventory.steps import Variables

# Vendors' scripts need bash, print, die under `set -u`, and lengthen their lists each time. So they run in a bash of
# their own, which prints what they have changed, with each list's entries once.
_IMPORT = r"""_cluster_setup_changes() {
BASH_ENV= bash --norc <<'CLUSTER_SETUP'
declare -A _old; for _name in $(compgen -e); do _old[$_name]=x${!_name}; done
_assign() { local quote="'\"'\"'" text; text=${2//\'/$quote}; echo "$1='$text'"; }
_report() {
    set +eu; IFS=$' \t\n'
    for _name in $(compgen -e); do
        _value=${!_name}
        [[ $_name =~ ^(_|PWD|OLDPWD|SHLVL)$ || ${_old[$_name]} == "x$_value" ]] && continue
        if [[ $_name =~ PATH$|^LD_PRELOAD$ ]]; then
            IFS=: read -ra _entries <<<"$_value"; _value=
            for _each in "${_entries[@]}"; do
                [[ :$_value: == *":$_each:"* ]] || _value+=${_each:+${_value:+:}$_each}
            done
        fi
        _assign "export $_name" "$_value"@KEEP@
    done >&3
}
trap _report EXIT
{
@LINES@
} </dev/null
CLUSTER_SETUP
}
eval "$(_cluster_setup_changes 3>&1 >/dev/null 2>&1)"
unset -f _cluster_setup_changes"""
_KEEP = """; _assign "_cluster_setup_was_$_name" "${_old[$_name]}\""""

# Conda puts the PATH back by itself.
RESTORE = """\
for _name in $(set | sed -n 's/^_cluster_setup_was_\\([A-Za-z0-9_]*\\)=.*/\\1/p'); do
    eval "_was=\\${_cluster_setup_was_$_name-}"
    if [ "$_name" = PATH ]; then :; elif [ "$_was" ]; then export "$_name=${_was#x}"; else unset "$_name"; fi
    unset "_cluster_setup_was_$_name"
done"""


def imported(lines: Sequence[str], restorable: bool = False) -> str:
    """Silent text for any shell, which takes over the variables that these lines of bash export."""
    return _IMPORT.replace("@KEEP@", _KEEP if restorable else "").replace("@LINES@", "\n".join(lines))


def prepend(name: str, *entries: str) -> str:
    return f'export {name}={quote(":".join(entries))}"${{{name}:+:${name}}}"'


def scripts(given: Variables, env: str) -> list[list[str]]:
    """Each as its path and arguments."""
    return [[under(env, script), *arguments] for script, *arguments in map(shlex.split, given.source)]


def bash_lines(given: Variables, env: str) -> Iterator[str]:
    yield from (f". {shlex.join(words)}" for words in scripts(given, env))
    yield from (f"export {name}={quote(value)}" for name, value in given.variables.items())
    yield from (
        prepend(name, *(under(env, each) for each in entries)) for name, entries in given.paths.items() if entries
    )
