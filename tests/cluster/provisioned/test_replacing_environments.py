"""A second environment is built and copied, and outlasts a rebuild and a copy that fail."""

import pytest

PREFIX = "/opt/miniconda3"
ENV = f"{PREFIX}/envs/spare"
FILES = f"cat {PREFIX}/.cluster-setup/spare; find {ENV} -type f -printf '%P %i %s\\n' | sort | cksum"
RSYNC = "/usr/local/bin/rsync"


@pytest.fixture
def provision(cluster):
    def provision(status=0, **spare):
        inventory = cluster.variant("spare", conda_envs=cluster.settings["conda_envs"] | {"spare": spare})
        return cluster.provision("--no-smoke", "--only", "conda", inventory=inventory, status=status)

    yield provision
    cluster.everywhere(f"rm -rf {ENV} {PREFIX}/.cluster-setup/spare {PREFIX}/.cluster-setup/spare.lock")


def test_the_old_environment_stays_until_the_new_one_is_whole(cluster, provision):
    assert sorted(provision(packages=["zlib"]).changes) == [
        ("n1", "build the conda environment spare"),
        ("n2", "copy the conda environment spare from n1"),
        ("n3", "copy the conda environment spare from n1"),
    ]
    before = cluster.everywhere(FILES)
    failed = provision(status=1, packages=["zlib", "libzlib"], imports="absent")
    assert "import absent failed" in str(failed.errors)
    assert cluster.everywhere(FILES) == before

    cluster.sh("n3", f"touch {ENV}/stray")
    library = f"stat -Lc %i {ENV}/lib/libz.so.1"
    before, inode = cluster.sh("n3", FILES), cluster.sh("n3", library)
    breaks_off = f"""printf '#!/bin/sh\\n/usr/bin/rsync --exclude=lib "$@"; exit 12' >{RSYNC}; chmod +x {RSYNC}"""
    with cluster.broken("n3", breaks_off, f"rm {RSYNC}"):
        assert [nodes for _, nodes in provision(status=1, packages=["zlib", "bzip2"]).blamed] == [["n3"]]
    assert cluster.sh("n3", FILES) == before
    assert cluster.sh("n1", f"grep -o 'conda [a-z]* -' {ENV}/conda-meta/history").split()[1::3] == ["create", "install"]

    assert provision(packages=["zlib", "bzip2"]).changes == [("n3", "copy the conda environment spare from n1")]
    assert cluster.sh("n3", f"test -e {ENV}/bin/bzip2 -a ! -e {ENV}/stray && {library}") == inode
    assert cluster.everywhere(f"ls -A {PREFIX}/envs/.cluster-setup") == ["", "", ""]
