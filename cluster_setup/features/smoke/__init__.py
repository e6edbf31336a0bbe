"""The training job that proves a cluster. It downloads nothing, and needs no shared directory."""
