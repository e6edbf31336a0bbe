"""with_horovod.py FRAMEWORK PROGRAM...: sees that Horovod's own ranks have met, then runs the Python program.

A Horovod that was built for another MPI than the launcher's starts well, with every process as rank 0 of 1.
"""

import importlib
import os
import runpy
import sys

framework, sys.argv = sys.argv[1], sys.argv[2:]
horovod = importlib.import_module(f"horovod.{framework}")
horovod.init()
ranks = horovod.allgather_object(os.environ["RANK"])
if len(set(ranks)) != int(os.environ["WORLD_SIZE"]):
    sys.exit(f"Horovod joined {len(ranks)} of {os.environ['WORLD_SIZE']} ranks. Build it for the MPI that starts it.")
horovod.shutdown()
runpy.run_path(sys.argv[0], run_name="__main__")
