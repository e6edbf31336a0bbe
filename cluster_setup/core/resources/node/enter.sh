# Defines the only way in which root goes to a directory that a user may have tampered with.
#
# enter PATH          makes PATH the working directory, and creates what is missing of it. It follows a link only if
#                     nobody but root can have put it there.
# enter PATH guarded  also refuses a directory on the way in which someone else could replace root's entries.
#
# Each directory is checked after it has been entered, so nothing can be swapped between the check and the use.
# The caller then acts on `.`, never on PATH.

refuse() { echo "$*" >&2; exit 1; }

is_private() { [ -O . ] && [ "$(find . -maxdepth 0 ! -perm /022)" ]; }

is_guarded() { { [ -O . ] && [ -k . ]; } || is_private; }

enter() {
    local rest=$1/ name here links=0
    while [ "$rest" ]; do
        [[ $rest != /* ]] || cd / || exit
        while [[ $rest == /* ]]; do rest=${rest#/}; done
        name=${rest%%/*} rest=${rest#*/}
        while [[ $rest == /* ]]; do rest=${rest#/}; done
        here=$(readlink /proc/self/cwd)
        here=${here%/}
        if [ "${name:-.}" = . ]; then
            continue
        elif [ -L "./$name" ]; then
            is_private || { is_guarded && [ "$(stat -c %u "./$name")" = "$EUID" ]; } ||
                refuse "$here/$name is a link that a user may have made, so root does not follow it"
            ((++links < 40)) || refuse "$here/$name is one of a circle of links"
            rest=$(readlink "./$name")/$rest
            continue
        fi
        [ -e "./$name" ] || mkdir "./$name" || [ -d "./$name" ] || refuse "$here/$name could not be made"
        cd -P "./$name" || refuse "$here/$name could not be entered"
        if [ "$name" = .. ]; then here=${here%/*}; else here=$here/$name; fi
        [ "$(readlink /proc/self/cwd)" = "${here:-/}" ] || refuse "$here was replaced while root entered it"
        [ -z "${2-}" ] || is_guarded || refuse "$here can be changed by others than root, so root does nothing in it"
    done
}
