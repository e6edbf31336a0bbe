# Prints what dpkg has installed, and apt's sources with their keys and without their logins. It follows sections.sh.

section architecture; dpkg --print-architecture
section installed
grep -E '^((Package|Status|Architecture|Version|Provides|(Pre-)?Depends|Breaks|Conflicts):|$)' /var/lib/dpkg/status

# shellcheck disable=SC2016 # These fields are apt's.
targets=$(apt-get indextargets --no-release-info --format '$(SOURCESENTRY)|$(REPO_URI)|$(BASE_URI)|$(METAKEY)' \
    'Created-By: Packages')
section targets; echo "$targets" | no_logins
lists=$(echo "$targets" | sed 's/:[0-9]*|.*//' | sort -u)
mirrors=$(echo "$targets" | sed -nE 's,^[^|]*\|mirror\+file:/*(/[^|]*[^/|])/?\|.*,\1,p' | sort -u)
for file in $lists $mirrors; do
    section file "$file"
    if [ -f "$file" ]; then sed 's/#.*/#/' "$file" | no_logins; fi
done
{
    printf '%s\n' /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/*.gpg /etc/apt/trusted.gpg.d/*.asc
    for file in $lists; do sed 's/#.*//' "$file"; echo; done |
        matches -ioE 'signed-by(=[^] ]*|:.*)' | matches -oE '/[^,[:space:]]+'
} | keys
