# Prints what `EnvState.parse` reads.
#
# env, record: the environment's directory, and its record
# frameworks: the Python packages to look for
# fingerprint, list_pip: functions

: "${env:?}" "${record:?}" "${frameworks:?}"
[ ! -e "$record" ] || echo "record=$(cat "$record")"
[ -z "$(ls -A "$env" 2>/dev/null)" ] || echo "contents=$(fingerprint "$env")"
packages=("$env"/conda-meta/*.json)
[ ! -e "${packages[0]}" ] || echo "packages=${packages[*]##*/}"
pip=$(list_pip)
commits=$(grep -sH . "$env"/.cluster-setup/commit.* || true)
printf '%s\n' "pip=${pip//$'\n'/ }" "commits=${commits//$'\n'/ }"
[ ! -e "$env/.cluster-setup/entries" ] || echo "entries=$(<"$env/.cluster-setup/entries")"
for name in $frameworks; do
    # An editable package has only its metadata here.
    for each in "$env"/lib/python*/site-packages/"$name" "$env"/lib/python*/site-packages/"$name"-*-info; do
        [ ! -d "$each" ] || echo "$name=yes"
    done
done
