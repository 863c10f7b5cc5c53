"""What a whole process costs."""

import subprocess
import sys

# A child inherits its parent's peak memory, so a small process stands in between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


def cost(*command: object) -> tuple[float, float]:
    """A command's CPU seconds and peak megabytes, on Linux."""
    printed = subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, command)])
    seconds, megabytes = map(float, printed.split())
    return seconds, megabytes
