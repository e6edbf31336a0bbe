# Prints the package and path of each missing or altered program or library, among the packages that match pattern.

: "${pattern:?}"
dpkg-query --show --showformat '${db:Status-Status} ${binary:Package}\n' | sed -n 's/^installed //p' |
    grep -E "$pattern" | while read -r package; do
    {
        dpkg --verify "$package" | grep -oE ' /(usr/)?(s?bin|lib)/\S+'
        # shellcheck disable=SC2046 # A word for each program.
        find $(dpkg --listfiles "$package" | grep -E '/s?bin/.') /dev/null -maxdepth 0 -type f ! -perm -555 \
            -printf ' %p\n' 2>/dev/null
    } | sed "s/^/$package/"
done
