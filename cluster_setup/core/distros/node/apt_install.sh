# Finishes what a killed dpkg has left, and installs the wanted packages.
#
# The functions apt_get and apt_install run apt-get with our options, and install_wanted installs the packages.
# refuse_removals judges a plan, and `in_state PATTERN` prints the packages in those states.

: "${scratch:?}" "${from_stock?}"
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 UCF_FORCE_CONFFOLD=1

# A repair may fail on a package of the administrator's that never configures. No repair removes a package, and apt
# itself refuses to install while dependencies are broken.
dpkg --force-confdef --force-confold --configure --pending || true
[ -z "$from_stock" ] || mkdir -p "$scratch/archives/partial" "$scratch/lists/partial"
torn=$(in_state half-installed) # apt takes these for installed.
# shellcheck disable=SC2086 # A word for each package.
[ -z "$torn" ] || apt_install --fix-broken --no-remove --reinstall $torn || true
unpacked=$(in_state unpacked)
[ -z "$unpacked" ] || apt_install --fix-broken --no-remove || true

# Preflight cannot plan with sources that this run has only just added.
plan=$(install_wanted --simulate) || { echo "$plan"; exit 1; }
echo "$plan" | refuse_removals
install_wanted
