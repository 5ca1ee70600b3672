"""The memory limit of a Linux container, which psutil does not see."""

import math
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

MEMBERSHIP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


class CgroupLayout(NamedTuple):
    """The mount point (relative to `CGROUP_ROOT`), file names and memory.stat key of one cgroup version."""

    mount: str
    limit_file: str
    usage_file: str
    reclaimable_key: str


# By controller in `MEMBERSHIP_FILE`. Version 2 lists none.
LAYOUTS = {
    "": CgroupLayout("", "memory.max", "memory.current", "inactive_file"),
    "memory": CgroupLayout("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def get_cgroup_available_bytes() -> float:
    """Return the RAM left under the tightest limit of this process's cgroups and their ancestors, or infinity."""
    try:
        memberships = [line.split(":", 2) for line in MEMBERSHIP_FILE.read_text().splitlines()]
    except OSError:
        return math.inf
    available_bytes = math.inf
    for _, controllers, path in memberships:
        for controller in LAYOUTS.keys() & controllers.split(","):
            layout = LAYOUTS[controller]
            group = PurePosixPath(path.lstrip("/"))
            for ancestor in (group, *group.parents):
                # A container does not mount the host's ancestors, and an unlimited group has the limit "max".
                with suppress(OSError, ValueError):
                    directory = CGROUP_ROOT / layout.mount / ancestor
                    available_bytes = min(available_bytes, _read_available_bytes(directory, layout))
    return available_bytes


def _read_available_bytes(directory: Path, layout: CgroupLayout) -> int:
    """Inactive page cache counts as usage, but the kernel reclaims it before it kills a process."""
    limit_bytes = int((directory / layout.limit_file).read_text())
    used_bytes = int((directory / layout.usage_file).read_text())
    with suppress(OSError):
        statistics = dict(line.split() for line in (directory / "memory.stat").read_text().splitlines())
        used_bytes -= int(statistics.get(layout.reclaimable_key, 0))
    return max(0, limit_bytes - used_bytes)
