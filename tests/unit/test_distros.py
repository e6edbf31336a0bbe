import pytest

from cluster_setup.distros import identify


@pytest.mark.parametrize(
    ("release", "id"),
    [
        ({"ID": "debian", "VERSION_ID": "12"}, "debian"),
        ({"ID": "debian"}, "debian"),
        ({"ID": "debian", "VERSION_ID": "10"}, None),
        ({"ID": "ubuntu", "ID_LIKE": "debian", "VERSION_ID": "22.04"}, "ubuntu"),
        ({"ID": "ubuntu", "ID_LIKE": "debian", "VERSION_ID": "20.04"}, None),
        ({"ID": "linuxmint", "ID_LIKE": "ubuntu debian", "VERSION_ID": "21.3"}, "ubuntu"),
        ({"ID": "gentoo"}, None),
        ({}, None),
    ],
)
def test_identify(release, id):
    distro = identify(release)
    assert (distro and distro.id) == id
