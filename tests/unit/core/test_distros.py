import pytest

from cluster_setup.core.distros import identify
from cluster_setup.core.resources.resource import fields
from tests.support.samples import sample
from tests.support.surveys import resources, survey


@pytest.mark.parametrize(
    ("release", "manager", "title"),
    [
        ({"ID": "debian", "VERSION_ID": "12"}, "apt-get", "Debian"),
        ({"ID": "debian"}, "apt-get", "Debian"),
        ({"ID": "debian", "VERSION_ID": "10"}, "apt-get", None),
        ({"ID": "ubuntu", "ID_LIKE": "debian", "VERSION_ID": "20.04"}, "apt-get", None),
        ({"ID": "linuxmint", "ID_LIKE": "ubuntu debian", "VERSION_ID": "21.3"}, "apt-get", "Ubuntu"),
        ({"ID": "almalinux", "VERSION_ID": "8.10"}, "dnf yum", "RHEL, Rocky or Alma"),
        ({"ID": "centos", "ID_LIKE": "rhel fedora", "VERSION_ID": "7"}, "dnf yum", "CentOS"),
        ({"ID": "centos", "ID_LIKE": "rhel fedora", "VERSION_ID": "6"}, "yum", None),
        ({"ID": "uos", "VERSION_ID": "20"}, "apt-get", None),
        ({"ID": "gentoo"}, "", None),
        ({}, "apt-get", None),
    ],
)
def test_identify(release, manager, title):
    distro = identify(release, manager.split(), "x86_64")
    assert (distro and distro.title) == title


@pytest.mark.parametrize(
    ("name", "manager", "title"),
    [
        ("ubuntu-22.04", "apt-get", "Ubuntu"),
        ("rocky-9", "dnf", "RHEL, Rocky or Alma"),
        ("centos-7", "yum", "CentOS"),
        ("openeuler-24.03", "dnf", "openEuler"),
        ("kylin-v10-server", "dnf", "Kylin Server"),
        ("uos-20-server", "dnf", "UOS Server"),
    ],
)
def test_real_release_files(name, manager, title):
    release = {key: value.strip('"') for key, value in fields(sample(f"os-release/{name}.txt")).items()}
    assert identify(release, [manager], "aarch64").title == title


def test_with_a_bundle_no_source_is_added_to_a_node(tmp_path):
    def kinds(**settings):
        repositories = {"site": {"url": "file:///srv/site", "trusted": True}, "more": {"package": "more-release"}}
        found = resources(survey(repositories=repositories, **settings), "n1", "packages")
        return [type(resource).__name__ for resource in found]

    (tmp_path / "site.bundle").touch()
    assert kinds() == ["File", "Packages", "Packages"]
    assert kinds(bundle=str(tmp_path / "site.bundle")) == ["Packages"]
