# Begins a node's answer about its packages, and defines the functions with which apt.sh or rpm.sh goes on.
#
# format is the answer's version, and the function system prints the node's name for its system.

: "${format:?}"
section() { printf '\n@@ %s\n' "$*"; }
no_logins() { sed -E 's,://[^/[:space:]]*@,://,g'; }
matches() { grep "$@" || [ $? = 1 ]; }
keys() {
    sort -u | while read -r key; do
        if [ -f "$key" ]; then section key "$key"; base64 "$key"; fi
    done
}

section format; echo "$format"
section system; system
