"""What a probe pod runs. It imports nothing of qosgate's, so that it starts at once.

Without arguments, it reports its node's cgroup version and whether its own CPU limit is enforced. Given the text that
should be mounted over cpu.max, it fails unless it reads that.
"""

import sys
from pathlib import Path

_V2 = Path("/sys/fs/cgroup/cpu.max")
_V1 = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")


def describe_cgroup() -> str:
    for version, file, unlimited in (("v2", _V2, "max"), ("v1", _V1, "-1")):
        if file.exists():
            return f"{version} {'unenforced' if file.read_text().split()[0] == unlimited else 'enforced'}"
    return "none"


if __name__ == "__main__":
    if len(sys.argv) == 1:
        Path("/dev/termination-log").write_text(describe_cgroup())
    elif (text := _V2.read_text()) != sys.argv[1]:
        sys.exit(f"{_V2} reads {text!r}.")
