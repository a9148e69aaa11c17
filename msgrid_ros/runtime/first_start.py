"""Shares the compiling of a first start with a second process.

That process compiles the kernels that are needed last, so this one finds them in the cache.
"""

import atexit
import subprocess
import sys
from contextlib import suppress
from functools import cache

from msgrid_ros.ops.cpu import dense
from msgrid_ros.runtime.kernel_cache import is_missing
from msgrid_ros.runtime.threads import workers

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from msgrid_ros.precompile import main; main()"


@cache
def compile_ahead() -> None:
    """Does nothing if the cache is filled or cannot be written, or if there is no second core."""
    if sys.executable and workers() > 1 and is_missing(dense._linear):
        command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
        quiet = subprocess.DEVNULL  # whatever fails there fails here too, with its message
        with suppress(OSError):
            helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
            atexit.register(helper.wait)
            atexit.register(helper.kill)  # the last to be registered runs first
