"""On generated histories with holes, every headline is borne out by the rows beneath it."""

import os
from collections import Counter
from datetime import timedelta
from random import Random

from qosgate.engine.facts import Snapshot
from qosgate.kube.pod import from_builtins
from qosgate.kube.running import RunningPod
from qosgate.output import headlines
from qosgate.output.report_data import report_json
from qosgate.policy.loading import load_policy
from qosgate.preview.census import Census
from qosgate.preview.scan import ClusterScan
from qosgate.usage.history import History, Run
from qosgate.usage.report import ClusterView, ReportOptions, build_report
from qosgate.usage.sizing import Sizing
from qosgate.usage.summary import summarise
from qosgate.usage.window import Window
from tests.builders import NOW, container, owned_by, patched, pod

SEED, CASES = int(os.environ.get("QOSGATE_TEST_SEED", 1)), int(os.environ.get("QOSGATE_TEST_EXAMPLES", 200))
SETTINGS = ReportOptions(Sizing(0.2, 0.2, timedelta(days=1)))


def generated_run(random, window, points, *, is_limited, has_state):
    def moments():
        return sorted(random.choices(points, k=random.choice([0, 0, 0, 1, 2, 9])))

    run = Run(cpu=[0.2] * len(points), cpu_points=points, limited_until=points[-1])
    if is_limited:
        share = random.choice([0, 0.02, 0.09, 0.12, 0.6])
        run.periods, run.throttled_periods = 1000, 1000 * share
        strides = range((window.points - 1) % window.stride, window.points, window.stride)
        run.throttling = [(each, share) for each in strides if each in points]
    if has_state:
        run.restarts = moments()
        run.oom_kills = run.restarts[: random.choice([0, 0, 1])]
    run.was_oom_killed = bool(run.oom_kills) or random.random() < 0.05
    return run


def generated(random):
    span = timedelta(days=random.choice([0.25, 3]))
    windows = [Window(NOW - span, NOW), Window(NOW - 2 * span, NOW - span)][: random.choice([1, 1, 2])]
    histories, view, census = [History(each) for each in windows], ClusterView("test"), Census([], [])
    has_metric, has_state, last = random.random() < 0.85, random.random() < 0.7, windows[0].points
    for number in range(random.randint(1, 5)):
        name, namespace, is_freed = f"w{number}", random.choice("ab"), random.random() < 0.5
        sized = container(cpu="1/1", memory="1Gi/1Gi") if random.random() < 0.2 else container()
        for replica in range(random.randint(1, 2)):
            manifest = pod(
                sized, name=f"{name}-{replica}", namespace=namespace, metadata=owned_by("apps/v1", "StatefulSet", name)
            )
            running = from_builtins(patched(manifest, "mode: enforce") if is_freed else manifest, RunningPod)
            view.pods.append((census.add(running), running))
        is_freed = "cpu" not in running.spec.containers[0].resources.limits
        cut = random.choice([3, last // 2, last - 4])
        for history, pod_name, points, is_limited in [
            (histories[-1], "old", range(cut), True),
            (histories[0], f"{name}-0", range(cut, last), not is_freed),
        ]:
            if random.random() < 0.85:
                run = generated_run(
                    random, history.window, points, is_limited=is_limited and has_metric, has_state=has_state
                )
                history.runs[namespace, ("StatefulSet", name), "app"][pod_name] = run
    scan = ClusterScan(load_policy(b"mode: enforce"), Snapshot(), NOW)
    scan.judge(census.workloads)
    return build_report(scan, view, histories, SETTINGS)


def check_events(found, rows, key, name, worse):
    sides = [[each["comparison"][side][key] for side in ("before", "after")] for each in rows if each["comparison"]]
    known = [pair for pair in sides if None not in pair]
    if found is None:
        assert not any(map(any, known)) or not all(
            each["comparison"]["before"]["seconds"] for each in rows if each["comparison"]
        )
        return
    assert (found["before"], found["after"]) == tuple(map(sum, zip(*known, strict=True)))
    assert found["unmeasured"] == len(rows) - len(known)
    is_listed = any(f"{name} rose" in each["message"] for each in worse)
    assert is_listed or found["verdict"] != "worse"


def test_every_headline_is_borne_out_by_the_rows():
    seen = Counter()
    for case in range(CASES):
        report = generated(Random(f"{SEED} {case}"))
        result, ranked = report_json(report), report.worst_first()
        rows, today, rollout = [each["usage"][0] for each in result["workloads"]], result["today"], result["rollout"]
        now = [row.container.severity_now for row in ranked if row.container.declared.cpu_limit]
        assert (today["severe"], today["unmeasured"]) == (now.count("severe") if any(now) else None, now.count(None)), (
            case
        )
        assert today["canGo"] == sum(each["limitsRemoved"] for each in result["namespaces"]), case
        sections = headlines.sections(report, summarise(report, ranked))
        words = " ".join(f"{each.figure} {each.words}" for section in sections for each in section.headlines)
        assert not today["canGo"] or f"{today['canGo']} of {today['limits']} CPU limits can go" in words, case
        if rollout is None:
            continue
        assert rollout["limits"]["after"] == today["limits"], case
        titles = {row.title: row.container for row in ranked}
        for title in rollout["better"]:
            assert titles[title].runs, case
            assert titles[title].comparison.before.throttle_ratio > (titles[title].throttle_ratio_now or 0), case
        if severe := rollout["severe"]:
            since = [(each, each["comparison"]["after"] if each["comparison"] else each) for each in rows]
            known = [
                (each, after) for each, after in since if not each["cpuLimit"] or after["throttleRatio"] is not None
            ]
            before = [each["comparison"]["before"]["throttleRatio"] or 0 for each, _ in known if each["comparison"]]
            later = [after["throttleRatio"] for each, after in known if each["cpuLimit"]]
            assert (severe["before"], severe["after"], severe["unmeasured"]) == (
                sum(each > 0.1 for each in before),
                sum(each > 0.1 for each in later),
                len(rows) - len(known),
            ), case
            assert {"better": rollout["better"], "worse": rollout["worse"], "": True}[severe["verdict"]], case
            seen["severe", severe["verdict"]] += 1
        check_events(rollout["restarts"], rows, "restarts", "Restarts", rollout["worse"])
        check_events(rollout["oomKills"], rows, "oomKills", "OOM kills", rollout["worse"])
        if (kills := rollout["oomKills"]) and any(each["oomKilled"] for each in rows):
            assert kills["before"] + kills["after"] + kills["unmeasured"] > 0, case
        seen["kills", (rollout["oomKills"] or {}).get("verdict")] += 1
    print(seen)
    assert len(seen) >= 6
