import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import commands, creates, memory, payoff, report, reviews, rollout, soak, top

BENCHMARKS = {
    "payoff": payoff.run,
    "reviews": reviews.run,
    "creates": creates.run,
    "memory": memory.run,
    "commands": commands.run,
    "overlays": commands.overlays,
    "rollout": rollout.run,
    "top": top.run,
    "report": report.run,
    "soak": soak.run,
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory(prefix="qosgate-bench-") as directory:
        BENCHMARKS[name](Path(directory))
