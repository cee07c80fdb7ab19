"""The time and memory of a whole process."""

import os
import subprocess
import sys
import time


def measure(*arguments, **environment):
    """Seconds and peak gigabytes of ``python ARGUMENTS``."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
