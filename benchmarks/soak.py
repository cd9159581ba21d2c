"""A million reviews while the policy is edited: memory, metric series, and every answer checked."""

import base64
import json
from pathlib import Path

from benchmarks.load import Connection, distinct_reviews, exchange, http_request
from testbed.control_plane import ControlPlane
from testbed.webhook import POLICY_CONFIGMAP, installed

REVIEWS = 1_000_000
BATCH = 2000
NAMESPACES = [f"team-{number}" for number in range(50)]


def _policy(edit: int) -> str:
    """Each edit shows in both answers: as the quota that is shown, and as the bound in the denial."""
    rules = {"runtimes": {"minimum": _floor(edit)}, "bounds": {"cpu": {"maxRequest": f"{_floor(edit) + 200}m"}}}
    return json.dumps({"mode": "enforce", "rules": rules, "overrides": [{"name": f"edit-{edit}"}]})


def _floor(edit: int) -> int:
    return 10 + edit % 200


def _is_right(answer: bytes, uid: str, mutating: bool, edit: int) -> bool:
    """Under the latest edit, or the one before it, which may not have arrived yet."""
    response = json.loads(answer)["response"]
    if mutating:
        patch = base64.b64decode(response["patch"]).decode()
        shown = patch.count('/limits/cpu"') == 2 and any(f"cpu-max-{_floor(n)}000m" in patch for n in (edit, edit - 1))
    else:
        shown = any(f"at most {_floor(n) + 200}m" in response["status"]["message"] for n in (edit, edit - 1))
    return shown and response["uid"] == uid and response["allowed"] == mutating


def run(directory: Path) -> None:
    reviews = distinct_reviews(BATCH, NAMESPACES)
    templates = [http_request(("/mutate", "/validate")[n % 2], review) for n, review in enumerate(reviews)]
    with ControlPlane(directory / "plane") as plane, installed(directory / "qosgate", plane) as webhook:
        for name in NAMESPACES:
            plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        webhook.set_policy(_policy(0))
        connections, wrong = [Connection(webhook.port, webhook.trust) for _ in range(4)], 0
        readings = []
        for edit in range(1, REVIEWS // BATCH + 1):
            plane.patch(POLICY_CONFIGMAP, {"data": {"policy.yaml": _policy(edit)}}).raise_for_status()
            # Names and images that have never been seen, so that no cache can stop growing by luck.
            answers = exchange(connections, [each.replace(b"service-", b"s%06d-" % edit) for each in templates])
            for number, (answer, review) in enumerate(zip(answers, reviews, strict=True)):
                wrong += not _is_right(answer, review["request"]["uid"], number % 2 == 0, edit)
            if edit * BATCH % (REVIEWS // 10) == 0:
                series = sum(not line.startswith("#") for line in webhook.metrics().splitlines())
                readings.append((webhook.memory_mib(), series))
                memory = f"{readings[-1][0]:.1f} MiB"
                print(f"{edit * BATCH:9,} reviews, {edit} edits: {memory}, {series} series, {wrong} wrong", flush=True)
                webhook.log.write_bytes(b"")
    (first_mib, first_series), (last_mib, last_series) = readings[0], readings[-1]
    if wrong or last_mib > first_mib * 1.1 or last_series > first_series:
        raise SystemExit("the soak saw wrong answers, or growth in memory or series")
