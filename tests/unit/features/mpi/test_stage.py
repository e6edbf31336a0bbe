"""From facts to the launch environment."""

from tests.support.surveys import survey, text


def test_open_mpi_is_given_every_subnet():
    cluster = survey(unusual={"n3": {"address": "198.51.100.3", "subnet": "198.51.100.0/25", "interface": "ib0"}})
    env = text(cluster, "n3", "mpi", "/etc/cluster-setup/env.sh")
    assert "OMPI_MCA_btl_tcp_if_include=192.0.2.0/24,198.51.100.0/25\n" in env
    assert "NCCL_SOCKET_IFNAME==ib0\n" in env
