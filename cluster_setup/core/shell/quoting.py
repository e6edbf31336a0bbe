"""Double-quoting, for generated shell files whose values refer to variables."""

from cluster_setup.core.shell import Shell, sh


def double_quoted(text: Shell) -> Shell:
    """Put the text in double quotes, unless a value in it has brought quotes of its own, which would not hold there."""
    return text if "'" in text else sh("{mark}{text}{mark}", mark=sh('"'), text=text)
