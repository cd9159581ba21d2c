"""Generated pods, admitted by a real API server with and without qosgate.

The checks read only the server's answers. A reason for keeping a limit is tested against the server too, by
removing that limit by hand.
"""

import copy
import json
import math
import os
from collections import Counter
from random import Random

from kubernetes.utils import parse_quantity

from testbed.processes import eventually
from testbed.webhook import BYPASS_LABEL
from tests.builders import env_of, pod, resources, review, shown
from tests.generators import random_constraints, random_pod, random_rules

NAMESPACES = 125
CASES = int(os.environ.get("QOSGATE_TEST_CASES", 2000))
SEED = int(os.environ.get("QOSGATE_TEST_SEED", 3))
RANK = ["BestEffort", "Burstable", "Guaranteed"]


def holders(manifest):
    """Whatever holds `resources`, by container name; None is the pod."""
    spec = manifest["spec"]
    found = {each["name"]: each for each in spec["containers"] + spec.get("initContainers", [])}
    return found | ({None: spec} if "resources" in spec else {})


def amount(holder, section, resource="cpu"):
    return parse_quantity(holder.get("resources", {}).get(section, {}).get(resource, 0))


def seen_value(manifest, holder, entry):
    """What the kubelet would give the variable."""
    ref = entry.get("valueFrom", {}).get("resourceFieldRef")
    if ref is None:
        return entry.get("value") or json.dumps(entry.get("valueFrom"))
    source = holders(manifest)[ref.get("containerName", holder["name"])]
    limit = amount(source, "limits") or amount(manifest["spec"], "limits")
    return str(math.ceil(limit / (parse_quantity(ref["divisor"]) or 1))) if limit else "the node's"


def rules_out_a_mount(container):
    paths = {mount["mountPath"] for mount in container.get("volumeMounts", [])}
    return "securityContext" in container or bool(paths & {"/sys", "/sys/fs/cgroup/"})


class Case:
    def __init__(self, plane, manifest, rules):
        self.plane, self.manifest, self.rules = plane, manifest, rules
        self.without = self.bypassing(manifest)

    def bypassing(self, manifest):
        metadata = self.manifest["metadata"] | {"labels": {BYPASS_LABEL: "yes"}}
        return self.plane.submit({**self.manifest, "metadata": metadata, "spec": manifest["spec"]}, dry_run=True)

    def check_nothing_lost(self, before, after):
        for name, old in holders(before).items():
            new = holders(after)[name]
            for resource, value in old["resources"].get("requests", {}).items():
                now = parse_quantity(new["resources"]["requests"][resource])
                may_rise = resource == "memory" and self.rules["memoryLimit"]["equalsRequest"] == "raiseRequest"
                assert now == parse_quantity(value) or (may_rise and now > parse_quantity(value) > 0)
            assert amount(new, "limits") in (0, amount(old, "limits"))
            assert amount(old, "limits", "memory") in (0, amount(new, "limits", "memory"))
            for index, entry in enumerate(old.get("env", [])):
                was, now = seen_value(before, old, entry), seen_value(after, new, new["env"][index])
                assert now == was or (now.startswith("-XX:ActiveProcessorCount=") and now.endswith(f" {was}"))
            self.check_quota_is_shown(before, after, name)
        if RANK.index(after["status"]["qosClass"]) < RANK.index(before["status"]["qosClass"]):
            assert (after["status"]["qosClass"], self.rules["cpuLimit"]["guaranteed"] != "keep") == ("Burstable", True)

    def check_quota_is_shown(self, before, after, name):
        old, new = holders(before)[name], holders(after)[name]
        for key in ("volumeMounts", "volumes"):
            assert [each for each in new.get(key, []) if each["name"] != "qosgate-cpu"] == old.get(key, [])
        limit = amount(old, "limits") or amount(before["spec"], "limits")
        is_freed = name and limit and not (amount(new, "limits") or amount(after["spec"], "limits"))
        text, rule = shown(after).get(name), self.rules["runtimes"]
        if not is_freed or old["image"] == "none":
            assert text is None
        elif rules_out_a_mount(old):
            assert text is None
            assert {"GOMAXPROCS" if old["image"] == "go" else "JAVA_TOOL_OPTIONS"} <= env_of(new).keys()
        else:
            quota = max(int(limit * 100_000), 1000, 200_000 if rule["minimum"] == 2 else 0)
            assert text == (f"{quota}\n" if rule["cgroup"] == "v1" else f"{quota} 100000\n")

    def by_hand(self, stored, names):
        """The server's complaint about the pod without these limits, or "refilled", or nothing."""
        stripped = copy.deepcopy(stored)
        for name in names:
            holders(stripped)[name]["resources"].get("limits", {}).pop("cpu", None)
        response = self.bypassing(stripped)
        if not response.is_success:
            return response.json()["message"]
        return "refilled" if any(amount(holders(response.json())[name], "limits") for name in names) else ""

    def holds_without_pod_level(self, stored):
        """Only some versions excuse a pod that has spec.resources, so ask about the same pod without it."""
        plain = copy.deepcopy(stored)
        del plain["spec"]["resources"]
        for holder in holders(plain).values():
            holder["resources"] = resources("250m/250m", "64Mi/64Mi")
        complaint = self.by_hand(plain, list(holders(plain)))
        return complaint == "refilled" or "cpu" in complaint

    def reason_holds(self, stored, name, reason, all_kept):
        spec, holder = stored["spec"], holders(stored)[name]
        env = {entry["name"]: entry for entry in holder.get("env", [])}
        match reason:
            case "quota" if "resources" in spec:
                return self.holds_without_pod_level(stored)
            case "quota":
                if "zero-request" in all_kept[name]:
                    # It holds once that reason is cleared. Without any request, the pod would leave the quota's scope.
                    stored = copy.deepcopy(stored)
                    holders(stored)[name]["resources"]["requests"]["cpu"] = "1m"
                return bool(self.by_hand(stored, [name]))
            case "limit-range":
                only_for_it = [each for each, found in all_kept.items() if found == {"limit-range"}]
                complaint = self.by_hand(stored, list(holders(stored))) or self.by_hand(stored, only_for_it)
                return bool(complaint) or ("resources" in spec and self.holds_without_pod_level(stored))
            case "guaranteed":
                return stored["status"]["qosClass"] == "Guaranteed" or spec.get("resources") == {}
            case "pod-level":
                return amount(spec, "limits") > 0 and any(found - {"pod-level"} for found in all_kept.values())
            case "cannot-pin":
                return rules_out_a_mount(holder) and not (holder["image"] == "jvm" and "JAVA_TOOL_OPTIONS" in env)
        return {
            "zero-request": holder["resources"].get("requests", {}).get("cpu") == "0",
            "owner": '"Cluster"' in json.dumps(stored["metadata"]),
            "windows": "nodeSelector" in spec,
            "opt-out": "qosgate.io/keep-cpu-limit" in stored["metadata"].get("annotations", {}),
            "limit-is-read": name == "c0" and any(each["name"] == "info" for each in spec.get("volumes", [])),
            "virtual-node": "virtual-kubelet" in json.dumps(spec["tolerations"]),
            "env-from": "envFrom" in holder
            and rules_out_a_mount(holder)
            and self.rules["runtimes"]["envFrom"] == "keepLimit",
        }[reason]


def test_no_harm_and_no_limit_kept_without_cause(plane, webhook, minor):
    def ask(endpoint, manifest):
        return webhook.http.post(endpoint, json=review(manifest, dryRun=True)).json()["response"]

    random, rules, tally = Random(SEED), {}, Counter()
    for number in range(NAMESPACES):
        name = f"harm-{number}"
        plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        for constraint in random_constraints(random, name):
            plane.create(constraint)
        rules[name] = random_rules(random)
    overrides = [{"match": {"namespaces": [name]}, "rules": each} for name, each in rules.items()]
    webhook.set_policy(json.dumps({"mode": "enforce", "overrides": overrides}))
    eventually(lambda: "cluster-unknown" not in json.dumps(ask("/validate", pod(namespace=name))))

    for _ in range(CASES * 3):
        name = random.choice(list(rules))
        case = Case(plane, random_pod(random, name, pod_level=minor >= 34), rules[name])
        if not case.without.is_success:
            continue
        response = plane.submit(case.manifest, dry_run=True)
        try:
            assert response.is_success, response.text
            before, after = case.without.json(), response.json()
            case.check_nothing_lost(before, after)
            assert "patch" not in ask("/mutate", after)
            kept = {}
            for finding in json.loads(ask("/validate", after)["auditAnnotations"]["findings"]):
                if (finding["rule"], finding["outcome"]) == ("cpuLimit", "kept"):
                    kept.setdefault(finding["container"], set()).add(finding["reason"])
            for holder_name, holder in holders(after).items():
                assert not amount(holder, "limits") or holder_name in kept
                tally["removed"] += amount(holders(before)[holder_name], "limits") > amount(holder, "limits")
                for reason in kept.get(holder_name, ()):
                    assert case.reason_holds(after, holder_name, reason, kept), (holder_name, reason)
                    tally[reason] += 1
        except AssertionError as failure:
            failure.add_note(json.dumps({"pod": case.manifest, "rules": case.rules}))
            raise
        tally["cases"] += 1
        if tally["cases"] == CASES:
            break
    print(dict(tally))
    assert tally["cases"] == CASES
    assert tally["removed"] > CASES / 2
    assert {"quota", "limit-range", "guaranteed", "owner", "zero-request", "env-from", "cannot-pin"} <= tally.keys()
