"""What the commands and `deploy.py` share: one run over a cluster."""
