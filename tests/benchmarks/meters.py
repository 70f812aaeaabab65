"""Reading what processes use, and summing up samples."""

import math
from contextlib import suppress

import psutil


def percentile(values, share):
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[max(math.ceil(share * len(values)), 1) - 1]


def cpu_seconds(pid, *, descendants=True):
    """Of a process and its descendants, living or reaped."""
    if not descendants:
        return sum(psutil.Process(pid).cpu_times()[:2])
    return _over_family(pid, lambda process: sum(process.cpu_times()[:4]))


def resident_megabytes(pid):
    """Of a process and its descendants."""
    return _over_family(pid, lambda process: process.memory_info().rss) / 1e6


def _over_family(pid, measure):
    root, total = psutil.Process(pid), 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def against(label, figure, target, is_met):
    """Prints a figure beside its target, and passes the verdict on."""
    print(f"{label:<62} {figure:>12}   target {target:<14} {'met' if is_met else 'MISSED'}", flush=True)
    return is_met
