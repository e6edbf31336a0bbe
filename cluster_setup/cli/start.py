"""The commands for getting started and looking around: `init`, `exec` and `completion`."""

import sys
from ipaddress import IPv4Network
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from cluster_setup.cli.options import EXISTING_FILE, inventory_option
from cluster_setup.cli.reporting import reporting
from cluster_setup.client.cli.options import list_option
from cluster_setup.core.shell import words


@click.command()
@click.argument("hosts", nargs=-1, required=True)
@click.option("--user", metavar="NAME", help="The login: root, or one with sudo. Default: as for ssh.")
@click.option(
    "--key", type=EXISTING_FILE, help="Its private key. Default: the SSH agent, and the usual keys in ~/.ssh."
)
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="sshd's port.")
@click.option("--ssh-config", type=EXISTING_FILE, help="In place of ~/.ssh/config, which is where a jump host is set.")
@click.option("--password", is_flag=True, help="Log in by password: that in $SSH_PASSWORD, or else you are asked.")
@click.option("--key-password", is_flag=True, help="The key has a passphrase: $SSH_KEY_PASSWORD, or you are asked.")
@click.option("--sudo-password", is_flag=True, help="sudo wants a password: $SUDO_PASSWORD, or you are asked.")
@click.option("--network", type=IPv4Network, metavar="CIDR", help="The cluster network, if SSH goes over another.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="inventory.py",
    show_default=True,
    help="The new inventory: .py, .yml or .yaml.",
)
def init(
    hosts: tuple[str, ...],
    user: str | None,
    key: Path | None,
    port: int | None,
    ssh_config: Path | None,
    password: bool,
    key_password: bool,
    sudo_password: bool,
    network: IPv4Network | None,
    output: Path,
) -> None:
    """Look at HOSTS, and write an inventory that keeps what they have.

    Each is [USER@]HOST[:PORT]. A HOST is an address, a name, or a range such as 192.0.2.[11-14]. The first is the head.
    """
    login = {
        "ssh_user": user,
        "ssh_port": port,
        "ssh_key": key and str(key.absolute()),
        "ssh_config_file": ssh_config and str(ssh_config.absolute()),
        "ssh_password_env": password and "SSH_PASSWORD",
        "ssh_key_password_env": key_password and "SSH_KEY_PASSWORD",
        "sudo_password_env": sudo_password and "SUDO_PASSWORD",
    }
    with reporting(json=False) as out:
        from cluster_setup.commands.init.command import init

        report = init(hosts, {name: value for name, value in login.items() if value}, network, output, out.progress)
        out.finish(report, f"Wrote {output}. Read it, then run: cluster-setup provision {words(output)} --dry-run")


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@inventory_option
@list_option("--limit", "NODES", "Only on these nodes.")
@click.option("--user", default="root", show_default=True, metavar="NAME", help="The user who runs it.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 86400),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Stop it after this long.",
)
def execute(inventory: str | None, command: tuple[str, ...], limit: list[str], user: str, timeout: int) -> None:
    """Run COMMAND on every node, and show equal output once.

    One word is a line of shell. Several are a program and its arguments.
    """
    stdout = sys.stdout
    with reporting(json=False, when_interrupted="The command may have done a part of its work.") as out:
        from cluster_setup.commands.exec import execute
        from cluster_setup.core.report.answers import show_answers

        with execute(out.inventory(inventory), command, limit, user, timeout) as done:
            show_answers(stdout, done.answers)
        out.findings(done.findings)
        sys.exit(0 if done.ok else 1)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and options in SHELL.

    In ~/.bashrc: eval "$(cluster-setup completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "cluster-setup", "_CLUSTER_SETUP_COMPLETE").source())
