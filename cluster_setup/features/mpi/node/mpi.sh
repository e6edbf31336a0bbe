# Prints the version and components of the Open MPI in $prefix, or else the trouble with it.
# Whoever owns a part of the way to its programs could replace them, so they run with that user's rights.

: "${prefix:?}"

trouble() {
    echo "trouble=$1"
    exit
}

cd "$prefix" 2>/dev/null || trouble 'there is no such directory'
for program in mpirun mpicc ompi_info; do
    [ -x bin/$program ] || trouble "it has no bin/$program"
done

as_owner=(env)
owner=$(namei --long "$prefix/bin/ompi_info" | awk '/^[d-]/ && $2 != "root" && !found++ { print $2 }')
if [ "$owner" ]; then
    # An unpacked archive may belong to a UID that has no account.
    groups=$(id -G "$owner" 2>/dev/null) || groups=65534
    as_owner=(setpriv --reuid="$(id -u "$owner" 2>/dev/null || echo "$owner")")
    as_owner+=(--regid="${groups%% *}" --groups="${groups// /,}")
fi

said=$("${as_owner[@]}" bin/ompi_info --parsable 2>&1) || trouble "$(echo "$said" | grep '[a-z]' | sed -n 1p)"
echo "$said" | sed -n 's/^ompi:version:full:/version=/p'
echo "components=$(echo "$said" | sed -nE 's/^mca:((pml|btl|mtl):[^:]+):version:"?component.*/\1/p' | tr '\n' ' ')"
echo "configured=$("${as_owner[@]}" sed -nE 's/^\s*(\w+)\s*=.*/\1/p' etc/openmpi-mca-params.conf | tr '\n' ' ')"
echo "target=$(readlink -f bin/mpirun)"
echo "pmix=$("${as_owner[@]}" ldd lib*/libmpi.so lib*/openmpi/mca_pmix_*.so 2>/dev/null |
    awk '$1 ~ /^libpmix\.so/ { printf "%s ", $3 }')"
