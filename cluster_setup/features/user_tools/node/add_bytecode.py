"""Copy a zip archive from standard input to standard output, and add each module's bytecode to it.

Python caches none for an archive, so it would compile the modules at every start. Another version of Python ignores
this bytecode, and takes the sources. The argument is the path that the archive will have, for tracebacks.
"""

import io
import marshal
import sys
import zipfile
from importlib.util import MAGIC_NUMBER, source_hash

UNCHECKED_HASH = (1).to_bytes(4, "little")  # See PEP 552.

buffer = io.BytesIO(sys.stdin.buffer.read())
with zipfile.ZipFile(buffer, "a") as archive:
    for name in [name for name in archive.namelist() if name.endswith(".py")]:
        source = archive.read(name)
        code = marshal.dumps(compile(source, f"{sys.argv[1]}/{name}", "exec", dont_inherit=True))
        compiled = MAGIC_NUMBER + UNCHECKED_HASH + source_hash(source) + code
        archive.writestr(zipfile.ZipInfo(f"{name}c"), compiled, zipfile.ZIP_DEFLATED)
sys.stdout.buffer.write(buffer.getvalue())
