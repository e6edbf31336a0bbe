# Builds Slurm, and packs it with a manifest.
#
# tarball, archive: the source, and the result
# prefix, manifest: where it will be installed, and the manifest's path there
# work: a directory of ours, in which the log stays after a failure
# pack: a function that makes the archive of the current directory

: "${tarball:?}" "${archive:?}" "${prefix:?}" "${manifest:?}" "${work:?}"
logged() { "$@" >>"$work/log" 2>&1 || { tail -n 20 "$work/log" >&2; exit 1; }; }

# A run that was killed may have left its build running.
exec 9>"$work.lock"
flock 9
[ ! -f "$archive" ] || exit 0
remove_tree "$work"
mkdir -p "$work/source"
cd "$work/source" || exit
tar --no-same-owner --strip-components=1 -xf "$tarball"
[[ -f META && -f configure && -d src/slurmd ]] || { echo "It is not Slurm's source." >&2; exit 1; }

# The builder may happen to have libraries for these, which the other nodes lack.
left_out=(--without-readline --without-lz4 --without-hdf5 --disable-sview --disable-slurmrestd)
logged ./configure --prefix="$prefix" --libdir="$prefix/lib" --sysconfdir=/etc/slurm --localstatedir=/var --with-pmix \
    --enable-silent-rules --disable-debug --disable-static --disable-dependency-tracking \
    CFLAGS='-O1 -fno-strict-aliasing' "${left_out[@]}"
logged nice make -s -j "$(nproc)" -C src
logged make -s -C src install DESTDIR="$work/staged"
logged make -s install-pkgincludeHEADERS DESTDIR="$work/staged"
logged make -s -C etc
staged=$work/staged$prefix
mkdir -p "$staged/lib/systemd/system"
cp etc/slurmctld.service etc/slurmd.service etc/slurmdbd.service "$staged/lib/systemd/system"

cd "$staged" || exit
for plugin in auth_munge mpi_pmix accounting_storage_mysql; do
    [ ! -e "lib/slurm/$plugin.so" ] || continue
    grep WARNING "$work/log" >&2 || true
    echo "It was built without the plugin $plugin." >&2
    exit 1
done
sums=$(find -- * ! -type d ! -name '*.la' ! -name '*.a' -exec sha256sum {} +)
version=$(LD_LIBRARY_PATH=lib/slurm sbin/slurmd -V)
printf '%s\n' "# ${archive##*/}" "# $version" "$sums" >"$manifest"
pack
remove_tree "$work"
