"""`verify` shows nothing of a user's files, and one user's FIFOs cost only that user."""

SECRET = "hunter2"


def test_a_private_start_up_file_is_named_but_not_shown(cluster):
    keep = "cp -p ~trainer/.bashrc /run/bashrc; chmod 600 ~trainer/.bashrc"
    noisy = f"{keep}; sed -i '3a echo {SECRET}; echo {SECRET} >&2' ~trainer/.bashrc"
    wrong = f"{keep}; sed -i '3a export TMPDIR=/nowhere TOKEN={SECRET}' ~trainer/.bashrc"
    undo = "cp -p /run/bashrc ~trainer/.bashrc; rm /run/bashrc"
    with cluster.broken("n2", noisy, undo), cluster.broken("n3", wrong, undo):
        answer = cluster.verify("--quick", status=1)
    assert SECRET not in answer.stdout + answer.stderr
    assert answer.blamed == [("unwritable", ["n3"]), ("noisy-shell-rc", ["n2"])]
    assert "/home/trainer/.bashrc:4" in answer.errors[0]["evidence"]
    assert "line 4 of /home/trainer/.bashrc" in answer.errors[1]["cause"]
    assert all(error["commands"][0]["command"].startswith("runuser -u trainer ") for error in answer.errors)


def test_fifos_in_a_home_hide_no_other_fault(cluster):
    each = "cd ~trainer; for file in .bashrc .ssh/authorized_keys .ssh/id_ed25519; do {}; done"
    fifos, undo = each.format("mv $file $file.kept; mkfifo $file"), each.format("mv $file.kept $file")
    with cluster.broken("n1", fifos, undo), cluster.broken("n3", "chmod 755 /tmp", undo="chmod 1777 /tmp"):
        answer = cluster.verify("--quick", status=1)
    assert answer.blamed == [("unwritable", ["n3"]), ("login-file-fifo", ["n1"])]
    statuses = {(cell["check"], cell["node"]): cell["status"] for cell in answer.json["checks"]}
    assert statuses["logins", "n2"] == statuses["reach", "n1"] == statuses["munge", "n1"] == "passed"
