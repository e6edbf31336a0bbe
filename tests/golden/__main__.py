"""`python -m tests.golden` records the present output. With a new DIRECTORY, it writes the whole texts there."""

import sys
from pathlib import Path

from tests.golden.records import record, write_texts

if sys.argv[1:]:
    write_texts(Path(sys.argv[1]))
else:
    record()
