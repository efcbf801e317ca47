"""The time and memory of other processes, on Linux."""

import os
import subprocess
from pathlib import Path
from time import perf_counter, sleep


def timed(command, **options):
    """A command's seconds, and its peak gigabytes."""
    start = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        # Not the peak in its usage, which starts from that of the process that forked it.
        peak = 0.0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            peak = peak_gigabytes(process.pid) or peak
            sleep(0.005)
    assert process.returncode == 0, command
    return perf_counter() - start, peak


def peak_gigabytes(pid, field="VmHWM"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1_024 / 1e9 for line in lines if line.startswith(field))
