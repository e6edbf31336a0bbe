# Prints an item for each variable and limit of this login. The function `limits` prints the latter.
# Only a variable whose name matches `public` shows its value. Another has a short digest, which cannot be turned back.

: "${public:?}"

awk -v public="^($public)\$" 'BEGIN {
    for (code = 1; code < 256; code++) codes[sprintf("%c", code)] = code
    for (name in ENVIRON) {
        if (name ~ /^(SSH_C|XDG_SESSION|MOTD|SHLVL$|_$|OLDPWD$|AWK)/) continue
        value = ENVIRON[name]
        if (name !~ public || toupper(name) ~ /KEY|TOKEN|SECRET|PASS|CRED|JWT|AUTH|PW$/) {
            sum = 0
            for (at = 1; at <= length(value); at++) sum = (sum * 31 + codes[substr(value, at, 1)]) % 4093
            value = "hidden " sum
        }
        gsub(/[\t\n]/, " ", value)
        print "variable\t" name "\t" (value == "" ? "empty" : value)
    }
}'
limits | sed 's/=/\t/; s/^/limit\t/'
printf 'limit\tumask\t%s\nlimit\tgroups\t%s\nlimit\tprocessors\t%s\n' "$(umask)" "$(id -Gn)" "$(nproc)"
