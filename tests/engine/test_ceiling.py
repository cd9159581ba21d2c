"""Remove it, else raise it, else keep it."""

import copy
import json

import pytest

from qosgate.engine.raises import RAISES_ANNOTATION
from qosgate.engine.stage import Stage
from qosgate.kube.pod import Pod, from_builtins
from qosgate.patching.record import read_record
from qosgate.policy.loading import PolicyError, load_policy
from tests.builders import (
    PRIVILEGED,
    ROOT,
    agent,
    container,
    cpu_limits,
    cpu_max,
    decide,
    decide_resize,
    env_of,
    failed_create,
    first,
    limit_range,
    limit_ref,
    node,
    owned_by,
    patched,
    pod,
    quota,
    reasons,
    resources,
    shown,
)

RAISE = "rules: {cpuLimit: {action: raise}}"
JAVA = {"image": "eclipse-temurin:21"}


def raising(cpu_limit="", others=""):
    return f"rules: {{cpuLimit: {{action: raise, {cpu_limit}}}, {others}}}"


def sized_node(name, cpu, *taints, **labels):
    made = node(name, "v2", *taints, **labels)
    made["status"]["allocatable"] = {"cpu": cpu}
    return made


def changes(decision):
    return [each for each in reasons(decision, "changed") if each[1] != "pinned"]


@pytest.mark.parametrize(
    ("cpu", "policy", "objects", "limit", "bound"),
    [
        ("250m/500m", RAISE, [], "2", "to 2, and"),
        ("50m/100m", RAISE, [], "1", "to 1, and"),
        ("250m/500m", raising("ceiling: {factor: 1.5, minimum: 1m}"), [], "750m", ""),
        ("250m/500m", raising("ceiling: {minimum: 3}"), [], "3", ""),
        ("1/2", RAISE, [sized_node("big", "64"), sized_node("small", "7900m")], "3950m", "50% of its smallest node"),
        ("1/2", RAISE, [sized_node("big", "12"), sized_node("small", "2", "gpu=yes:NoSchedule")], "6", "50% of"),
        ("1/2", raising("ceiling: {nodePercent: 100}"), [sized_node("a", "4")], "4", "100% of"),
        ("250m/500m", RAISE, [limit_range(max={"cpu": "1500m"})], "1500m", 'max.cpu of LimitRange "ranges"'),
        ("250m/500m", RAISE, [limit_range(maxLimitRequestRatio={"cpu": "3"})], "750m", "maxLimitRequestRatio.cpu"),
        ("250m/500m", raising("", "bounds: {cpu: {maxLimit: 1}}"), [], "1", "rules.bounds.cpu.maxLimit"),
        ("250m/500m", raising("", "bounds: {cpu: {maxRatio: 5}}"), [], "1250m", "rules.bounds.cpu.maxRatio"),
        ("", RAISE, [limit_range(default={"cpu": "300m"})], "1200m", ""),
    ],
)
def test_a_limit_is_raised_to_the_lowest_of_its_bounds(cpu, policy, objects, limit, bound):
    manifest = pod(container(cpu=cpu))
    result, decision = patched(manifest, policy, *objects), decide(manifest, policy, *objects)
    assert (cpu_limits(result), changes(decision)) == ({"app": limit}, [("app", "raised")])
    assert bound in decision.findings[0].message
    assert first(result)["resources"]["requests"]["cpu"] == (cpu.partition("/")[0] or "300m")
    assert shown(result) == {"app": cpu_max(decision.before[0].limits["cpu"] / 1000)}


@pytest.mark.parametrize(
    ("policy", "objects", "reason", "bound"),
    [
        (RAISE, [sized_node("a", "4")], "ceiling", "50% of its smallest node"),
        (raising("ceiling: {factor: 1}"), [], "ceiling", "rules.cpuLimit.ceiling"),
        ("", [limit_range(max={"cpu": "3"})], "limit-range", "max.cpu"),
        ("", [agent(), sized_node("a", "4")], "node-agent", "50% of its smallest node"),
    ],
)
def test_with_no_room_a_limit_is_kept_and_never_lowered(policy, objects, reason, bound):
    decision = decide(pod(container(cpu="1/3")), policy, *objects)
    assert (decision.changes, reasons(decision, "kept")) == ((), [("app", reason)])
    assert bound in decision.findings[0].message


def test_a_pods_maximum_is_shared_out_and_an_init_container_holds_back_no_other():
    inits = [container("sidecar", "100m/250m", restartPolicy="Always"), container("init", "100m/1500m")]
    manifest = pod(container("a", "100m/500m"), container("b", "100m/250m"), initContainers=inits)
    result = patched(manifest, "", limit_range("Pod", max={"cpu": "3"}))
    assert cpu_limits(result) == {"sidecar": "750m", "init": "2250m", "a": "1500m", "b": "750m"}


def test_a_pod_level_limit_rises_with_its_containers_and_bounds_them():
    manifest = pod(container("own", "100m/1"), container("none", ""), resources=resources("500m/1", "1Gi/2Gi"))
    result = patched(manifest, RAISE, limit_range("Pod", max={"cpu": "3"}))
    assert (cpu_limits(result), shown(result)) == ({"own": "3", None: "3"}, {"own": cpu_max(1), "none": cpu_max(1)})


def test_one_jvm_under_a_pod_level_limit_has_all_raised():
    manifest = pod(
        container("own", "100m/500m"), container("jvm", "", **JAVA), resources=resources("500m/1", "1Gi/2Gi")
    )
    assert cpu_limits(patched(manifest)) == {"own": "2", None: "4"}


@pytest.mark.parametrize("policy", [RAISE, ""])
@pytest.mark.parametrize(
    ("manifest", "objects", "reason"),
    [
        (pod(container(cpu="/500m", memory="/1Gi")), [], "guaranteed"),
        (pod(), [quota("limits.cpu")], "quota"),
        (pod(metadata={"annotations": {"qosgate.io/keep-cpu-limit": "a test"}}), [], "opt-out"),
        (pod(metadata=owned_by("apps/v1", "StatefulSet", "db")), [failed_create("StatefulSet", "db")], "refused"),
        (pod(metadata=owned_by("db.example/v1", "Cluster", "db")), [], "owner"),
        (pod(container(**PRIVILEGED)), [], "cannot-pin"),
        (pod(container(cpu="0/1")), [], "zero-request"),
        (pod(metadata={"annotations": {"a": "x" * (256 * 1024 - 100)}}), [], "cannot-pin"),
    ],
)
def test_what_keeps_a_limit_from_going_keeps_it_from_rising(policy, manifest, objects, reason):
    decision = decide(manifest, policy, agent(), *objects)
    assert (decision.changes, reasons(decision, "kept")) == ((), [("app", reason)])


POOLS = [node("a", pool="a"), node("b", pool="b")]
ON_A, ON_B = {"nodeSelector": {"pool": "a"}}, {"nodeSelector": {"pool": "b"}}


@pytest.mark.parametrize(
    ("objects", "spec", "is_protected"),
    [
        ([agent()], {}, True),
        ([agent(container(cpu="0", readinessProbe={"exec": {}}))], {}, True),
        ([agent(container(cpu="10m", livenessProbe={"exec": {}}))], {}, False),
        ([agent(container(cpu="/100m", livenessProbe={"exec": {}}))], {}, False),
        ([agent(container(cpu="", startupProbe={"exec": {}}))], {}, False),
        ([agent(resources=resources("100m"))], {}, False),
        ([agent(priorityClassName="system-cluster-critical")], {}, False),
        ([agent(nodeSelector={"kubernetes.io/os": "windows"})], {}, False),
        ([agent(**ON_A)], {}, True),
        ([agent(**ON_A)], ON_B, False),
        ([agent(**ON_A), *POOLS], {}, True),
        ([agent(**ON_A), *POOLS], {"nodeName": "b"}, False),
        ([agent(**ON_A), *POOLS], {"nodeName": "a"}, True),
        ([agent(nodeSelector={"pool": "none"}), *POOLS], {}, False),
        ([agent(), node("a", "v2", "own=yes:NoSchedule")], {"tolerations": [{"operator": "Exists"}]}, False),
        ([agent(), node("a", "v2", "node.kubernetes.io/unschedulable=:NoSchedule")], {"nodeName": "a"}, True),
        ([*(agent(name=f"a{n}", nodeSelector={"pool": "none"}) for n in range(101)), *POOLS], {}, True),
    ],
)
def test_a_limit_is_raised_where_its_pod_may_meet_an_agent_that_could_starve(objects, spec, is_protected):
    assert changes(decide(pod(**spec), "", *objects)) == [("app", "node-agent" if is_protected else "removed")]


def test_unknown_daemon_sets_get_the_safe_step_unless_agents_are_not_protected():
    assert changes(decide(pod(), unknown="agents")) == [("app", "node-agent")]
    for unknown in ("agents", None):
        assert changes(decide(pod(), "rules: {cpuLimit: {protect: [jvmLoad]}}", agent(), unknown=unknown)) == [
            ("app", "removed")
        ]


@pytest.mark.parametrize(
    ("fields", "annotations", "is_jvm"),
    [
        (JAVA, {}, True),
        ({"image": "quay.io/keycloak/keycloak:26"}, {}, True),
        ({"command": ["/usr/bin/java", "Main"]}, {}, True),
        ({"args": ["sh", "-c", "exec run /app/shop.jar"]}, {}, True),
        ({"env": [{"name": "SPRING_PROFILES_ACTIVE", "value": "prod"}]}, {}, True),
        ({"env": [{"name": "OPTS", "value": "-Xmx1g"}]}, {}, True),
        ({"readinessProbe": {"httpGet": {"path": "/actuator/health"}}}, {}, True),
        ({"ports": [{"name": "jmx", "containerPort": 9010}]}, {}, True),
        ({}, {"instrumentation.opentelemetry.io/inject-java": "true"}, True),
        ({}, {"qosgate.io/runtime": "jvm"}, True),
        (JAVA, {"qosgate.io/runtime": "cgroup"}, False),
        (JAVA, {"qosgate.io/runtime": "none"}, False),
        ({"env": [{"name": "JAVA_TOOL_OPTIONS", "value": "-ea"}], **PRIVILEGED}, {"qosgate.io/runtime": "jvm"}, False),
        ({"image": "acme/javascript-docs", "args": [8080, None]}, {}, False),
        ({"image": "acme/kafka-exporter", "env": [{"name": "KAFKA_BROKERS", "value": "kafka:9092"}]}, {}, False),
        ({"image": "acme/autoscalable"}, {}, False),
    ],
)
def test_a_jvm_that_gets_the_mount_has_its_limit_raised_and_no_other_container(fields, annotations, is_jvm):
    sidecar = container("proxy", restartPolicy="Always", image="envoy")
    manifest = pod(container(**fields), metadata={"annotations": annotations}, initContainers=[sidecar])
    policy = "rules: {runtimes: {images: [{image: envoy, runtime: cgroup}]}}"
    found = dict(changes(decide(manifest, policy)))
    assert found["app"] == ("jvm" if is_jvm else "removed")
    assert found["proxy"] == ("jvm" if annotations.get("qosgate.io/runtime") == "jvm" else "removed")
    assert dict(changes(decide(manifest, "rules: {cpuLimit: {protect: [nodeAgents]}}")))["app"] == "removed"


def test_the_message_says_what_the_limit_became_why_and_what_would_let_it_go():
    assert decide(pod(), "", agent()).findings[0].message == (
        'container "app" has its CPU limit raised from 500m to 2, and not removed: with no limit it could starve '
        'DaemonSet kube-system/cni on its node, whose container "agent" has a probe but no CPU request. To let the '
        "limit go, give that container a CPU request, as `qosgate plan` shows (rules.cpuLimit.protect)."
    )


def again(manifest, *arguments):
    return patched(manifest, *arguments, recorded=read_record(from_builtins(manifest, Pod)).cpu_limits())


def without_annotations(manifest, *keep):
    manifest = copy.deepcopy(manifest)
    annotations = manifest["metadata"]["annotations"]
    manifest["metadata"]["annotations"] = {key: annotations[key] for key in annotations if key.startswith(keep)}
    return manifest


@pytest.mark.parametrize("runtimes", ["", "minimum: 2", "minimum: 8", "pin: false"])
@pytest.mark.parametrize(
    "objects", [[], [limit_range(default={"cpu": "2"})], [limit_range(default={"cpu": "1"}, max={"cpu": "64"})]]
)
@pytest.mark.parametrize("whole", [{}, {"resources": resources("1/1500m", "1Gi/2Gi")}], ids=["containers", "pod-level"])
def test_a_limit_is_never_raised_twice(runtimes, objects, whole):
    policy = raising("", f"runtimes: {{{runtimes}}}")
    app = container(env=[] if "pin" in runtimes else [limit_ref("CORES", divisor="1m")])
    once = patched(pod(app, **whole), policy, *objects)
    assert cpu_limits(once)["app"] == "2"
    results = {
        "a second call": again(once, policy, *objects),
        "a backup": patched(once, policy, *objects),
        "a fixed file": patched(without_annotations(once, "qosgate.io/cpu-"), policy, *objects, stage=Stage.FILE),
    }
    if shown(once):
        results["a debug copy"] = patched(without_annotations(once), policy, *objects)
    for how, result in results.items():
        assert (result["spec"], shown(result)) == (once["spec"], shown(once)), how


def test_a_limit_that_was_set_after_a_raise_is_its_setters():
    once = patched(pod(), RAISE)
    first(once)["resources"]["limits"]["cpu"] = "3"
    assert reasons(decide(once, RAISE), "kept") == [("app", "already-raised")]
    for result in (patched(once, RAISE), again(once, RAISE)):
        assert (cpu_limits(result), shown(result)) == ({"app": "3"}, {})
    del once["metadata"]["annotations"][RAISES_ANNOTATION]
    assert cpu_limits(patched(once, RAISE)) == {"app": "12"}


def test_a_raised_limit_goes_once_it_can_and_the_program_still_counts_by_its_authors():
    fixed = without_annotations(patched(pod(container(env=[limit_ref("CORES")])), "", agent()), "qosgate.io/cpu-")
    once = patched(fixed)
    for result in (once, again(once)):
        assert (cpu_limits(result), shown(result), env_of(first(result))) == ({}, {"app": cpu_max(0.5)}, {"CORES": "1"})


def test_a_raised_limit_is_cut_down_to_fit_where_it_is_restored():
    once, tighter = patched(pod(), RAISE), limit_range(max={"cpu": "1"})
    assert changes(decide(once, RAISE, tighter)) == [("app", "lowered")]
    result = patched(once, RAISE, tighter)
    assert (cpu_limits(result), shown(result)) == ({"app": "1"}, shown(once))
    assert json.loads(result["metadata"]["annotations"][RAISES_ANNOTATION]) == {"app": {"from": "500m", "to": "1"}}


def test_a_second_call_makes_room_for_a_sidecar_and_puts_back_what_has_to_stay():
    ranges = limit_range("Pod", max={"cpu": "2"})
    once = patched(pod(), "", ranges)
    injected = copy.deepcopy(once)
    injected["spec"]["containers"].append(container("proxy"))
    assert cpu_limits(again(injected, "", ranges)) == {"app": "1", "proxy": "1"}
    assert again(once, "", ranges, quota("limits.cpu"))["spec"] == pod()["spec"]


@pytest.mark.parametrize(
    "junk", ["", "[]", '{"app": 1}', '{"app": {"from": "9", "to": "500m"}}', '{"app": {"from": "0", "to": "500m"}}']
)
def test_a_junk_annotation_changes_nothing(junk):
    assert patched(pod(metadata={"annotations": {RAISES_ANNOTATION: junk}}), RAISE) == patched(pod(), RAISE)


@pytest.mark.parametrize(("policy", "objects"), [(RAISE, []), ("", [agent()]), ("", [limit_range(max={"cpu": "9"})])])
@pytest.mark.parametrize("running", ["250m", "250m/500m"])
def test_a_limit_that_a_resize_sets_is_neither_multiplied_nor_taken_off(policy, objects, running):
    assert decide_resize(pod(container(cpu=running)), pod(container(cpu="250m/1")), policy, *objects).changes == ()


def test_fix_leaves_a_limit_that_is_only_a_default():
    decision = decide(pod(container(cpu="")), RAISE, limit_range(default={"cpu": "1"}), stage=Stage.FILE)
    assert (decision.changes, reasons(decision, "kept")) == ((), [("app", "limit-range")])


@pytest.mark.parametrize("added", ["SYS_ADMIN", "CAP_SYS_ADMIN", "all"])
def test_a_container_that_may_unmount_its_cgroup_gets_no_mount(added):
    manifest = pod(container(securityContext={"capabilities": {"add": ["NET_ADMIN", added]}}))
    assert reasons(decide(manifest), "kept") == [("app", "cannot-pin")]


def test_the_multi_tenant_example_lifts_a_tenant_to_the_ratio_and_frees_the_platform():
    policy = (ROOT / "examples/multi-tenant.yaml").read_text()
    contract = limit_range(maxLimitRequestRatio={"cpu": "4"}), quota("requests.cpu")
    assert cpu_limits(patched(pod(container(cpu="2/2100m")), policy, *contract)) == {"app": "8"}
    assert cpu_limits(patched(pod(namespace="platform-ci"), policy)) == {}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("ceiling: {factor: 0.5}", "at least 1"),
        ("ceiling: {factor: 4x}", "at least 1"),
        ("ceiling: {factor: true}", "at least 1"),
        ("ceiling: {minimum: 1Gi}", "memory unit"),
        ("ceiling: {nodePercent: 50%}", "whole number"),
        ("ceiling: {nodePercent: 0}", "greater than or equal to 1"),
        ("protect: [jvm]", "jvmLoad"),
        ("guaranteed: remove}, qos: {allowed: [Guaranteed]", "makes Guaranteed pods so"),
    ],
)
def test_a_mistake_in_the_ceiling_is_named(rule, words):
    with pytest.raises(PolicyError, match=words):
        load_policy(raising(rule).encode())
