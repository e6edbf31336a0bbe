from cluster_setup.cli import main

main(prog_name="cluster-setup")
