import os
import shutil
import subprocess

import pytest

from qosgate.engine.stage import Stage
from tests.builders import (
    PRIVILEGED,
    container,
    cpu_max,
    decide,
    decide_resize,
    env_of,
    first,
    limit_ref,
    patched,
    pod,
    reasons,
    resources,
    shown,
)

FLAG = "-XX:ActiveProcessorCount="
FROM_CONFIGMAP = {"valueFrom": {"configMapKeyRef": {"name": "java", "key": "options"}}}
ENV_FROM = {"envFrom": [{"secretRef": {"name": "settings"}}]}


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def named(runtime, more=""):
    return f"images: [{{image: '*', runtime: {runtime}}}], {more}"


def runtimes(rule):
    return f"rules: {{runtimes: {{{rule}}}}}"


def mounting(path):
    return {"volumeMounts": [{"name": "own", "mountPath": path}]}


@pytest.mark.parametrize(
    ("fields", "rule", "expected"),
    [
        ({}, "", "250000 100000\n"),
        ({"cpu": "1m/1m"}, "", "1000 100000\n"),
        ({"cpu": "1/1e30"}, "", cpu_max(100_000)),
        ({}, "minimum: 4", cpu_max(4)),
        ({}, "minimum: 2", cpu_max(2.5)),
        ({}, "cgroup: v1", "250000\n"),
        ({"image": "eclipse-temurin:8-jre", **ENV_FROM}, "", cpu_max(2.5)),
        (env(GOMAXPROCS="9", JAVA_TOOL_OPTIONS="-Xmx1g"), "", cpu_max(2.5)),
        ({"securityContext": {"privileged": False}}, "", cpu_max(2.5)),
        *((mounting(path), "", cpu_max(2.5)) for path in ("/system", "/sys/kernel", "/host/sys", "/sys/fs/cgroups")),
        *(({}, named(each, "unknown: keepLimit"), cpu_max(2.5)) for each in ("go", "jvm", "dotnet", "cgroup")),
        ({}, "pin: false", None),
        (PRIVILEGED, "pin: false", None),
        (PRIVILEGED, named("none"), None),
    ],
)
def test_the_quota_is_shown_and_no_variable_is_added(fields, rule, expected):
    app = container(**{"cpu": "1/2500m", **fields})
    result = patched(pod(app, volumes=[{"name": "own"}]), f"rules: {{cpuLimit: {{protect: []}}, runtimes: {{{rule}}}}}")
    assert "cpu" not in first(result)["resources"]["limits"]
    assert (shown(result).get("app"), env_of(first(result))) == (expected, env_of(app))


def test_init_containers_and_sidecars_are_shown_theirs_and_equal_limits_share_a_file():
    inits = [container("init", "1/2"), container("sidecar", "1/2000m", restartPolicy="Always")]
    result = patched(pod(container(), container("free", "1"), initContainers=inits))
    assert shown(result) == {"init": cpu_max(2), "sidecar": cpu_max(2), "app": cpu_max(0.5)}
    assert [item["path"] for item in result["spec"]["volumes"][0]["downwardAPI"]["items"]] == ["2000m", "500m"]


@pytest.mark.parametrize(
    ("manifest", "rule", "reason", "words"),
    [
        (pod(container(**PRIVILEGED)), "", "cannot-pin", "privileged"),
        (pod(container(**PRIVILEGED)), named("cgroup"), "cannot-pin", "privileged"),
        (pod(container(image="golang", **PRIVILEGED)), "cgroup: v2", "cannot-pin", "privileged"),
        *(
            (pod(container(**mounting(path))), "", "cannot-pin", f'"{path}"')
            for path in ("/", "/sys", "sys/", "//sys/fs", "/a/../sys/fs/cgroup/", "/sys/fs/cgroup/cpu.max")
        ),
        (pod(hostUsers=False), "", "cannot-pin", "hostUsers"),
        (pod(volumes=[{"name": "qosgate-cpu", "emptyDir": {}}]), "", "cannot-pin", "Rename"),
        (pod(volumes=[{"name": "qosgate-cpu", "downwardAPI": {"items": [{"path": "a"}]}}]), "", "cannot-pin", "Rename"),
        (pod(metadata={"annotations": {"pad": "x" * (256 * 1024 - 10)}}), "", "cannot-pin", "no room"),
        (pod(container(**PRIVILEGED)), named("jvm"), "cannot-pin", "no literal JAVA_TOOL_OPTIONS"),
        (
            pod(container(env=[{"name": "JAVA_TOOL_OPTIONS", **FROM_CONFIGMAP}], **PRIVILEGED)),
            named("jvm"),
            "cannot-pin",
            "no literal",
        ),
        (pod(container(**PRIVILEGED, **ENV_FROM)), named("go"), "env-from", "GOMAXPROCS"),
        (pod(container(image="golang")), "unknown: keepLimit", "unknown-runtime", ""),
        (pod(), "unknown: keepLimit, pin: false", "unknown-runtime", ""),
        (pod(container(env=[limit_ref("CORES")])), "pin: false", "limit-is-read", "CORES"),
        (pod(), named("cgroup", "pin: false"), "limit-is-read", "cgroup"),
    ],
)
def test_a_limit_stays_where_it_cannot_be_pinned(manifest, rule, reason, words):
    decision = decide(manifest, runtimes(rule))
    assert (reasons(decision, "kept"), decision.changes) == ([("app", reason)], ())
    assert words in decision.findings[0].message


def test_a_probe_proves_nothing_about_another_runtime_class():
    policy = "rules: {cpuLimit: {runtimeClasses: [gvisor]}, runtimes: {cgroup: %s}}"
    assert reasons(decide(pod(runtimeClassName="gvisor"), policy % "auto"), "kept") == [("app", "cannot-pin")]
    assert shown(patched(pod(runtimeClassName="gvisor"), policy % "v2")) == {"app": cpu_max(0.5)}


def test_the_v1_mount_is_never_written_into_a_file():
    assert reasons(decide(pod(), runtimes("cgroup: v1"), stage=Stage.FILE), "kept") == [("app", "cannot-pin")]


@pytest.mark.parametrize(
    ("fields", "rule", "expected"),
    [
        ({}, named("go"), {"GOMAXPROCS": "3"}),
        ({"cpu": "1m/1m"}, named("go"), {"GOMAXPROCS": "2"}),
        ({"cpu": "1m/1m"}, named("dotnet"), {"DOTNET_PROCESSOR_COUNT": "1"}),
        ({}, named("dotnet", "minimum: 4"), {"DOTNET_PROCESSOR_COUNT": "4"}),
        ({"cpu": "1/1000"}, named("go"), {}),
        (ENV_FROM, named("go", "envFrom: pin"), {"GOMAXPROCS": "3"}),
        (env(GOMAXPROCS="9") | ENV_FROM, named("go"), {"GOMAXPROCS": "9"}),
        (env(COMPlus_PROCESSOR_COUNT="9"), named("dotnet"), {"COMPlus_PROCESSOR_COUNT": "9"}),
        (env(JAVA_TOOL_OPTIONS="-Xmx1g") | ENV_FROM, named("jvm"), {"JAVA_TOOL_OPTIONS": f"{FLAG}3 -Xmx1g"}),
        ({"env": [{"name": "JDK_JAVA_OPTIONS"}]}, named("jvm"), {"JDK_JAVA_OPTIONS": f"{FLAG}3"}),
        (env(JAVA_OPTS=f"{FLAG}9"), named("jvm"), {"JAVA_OPTS": f"{FLAG}9"}),
        (
            {"env": [limit_ref("GOMAXPROCS"), limit_ref("M", divisor="1m")]},
            named("go"),
            {"GOMAXPROCS": "3", "M": "2500"},
        ),
    ],
)
def test_a_named_runtime_gets_its_variable_where_the_mount_is_ruled_out(fields, rule, expected):
    result = patched(pod(container(**{"cpu": "1/2500m", **fields}, **PRIVILEGED)), runtimes(rule))
    assert "cpu" not in first(result)["resources"]["limits"]
    assert (env_of(first(result)), shown(result)) == (expected, {})


def test_the_containers_annotation_beats_the_pods_which_beats_the_policy():
    annotations = {"qosgate.io/runtime": "dotnet", "qosgate.io/runtime.b": "go"}
    manifest = pod(container("a", **PRIVILEGED), container("b", **PRIVILEGED), metadata={"annotations": annotations})
    result = patched(manifest, runtimes(named("jvm")))
    assert [list(env_of(each)) for each in result["spec"]["containers"]] == [["DOTNET_PROCESSOR_COUNT"], ["GOMAXPROCS"]]


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("qosgate.io/runtime", "java", 'the value "java"'),
        ("qosgate.io/runtime.app", "NONE", "which is ignored"),
        ("qosgate.io/runtime.ap", "none", "none of its containers"),
        ("qosgate.io/runtimes", "none", "none of its containers"),
    ],
)
def test_a_misspelt_runtime_is_warned_about(key, value, words):
    decision = decide(pod(metadata={"annotations": {key: value}}))
    assert [words in each.message for each in decision.findings if each.outcome == "warned"] == [True]


@pytest.mark.parametrize(("cpu", "warned"), [("500m", False), ("600m", True), ("250m/2", True), ("100m", False)])
def test_a_resize_past_the_quota_that_is_shown_is_warned_about(cpu, warned):
    running, resized = patched(pod()), patched(pod())
    first(resized)["resources"] = resources(cpu, "128Mi/256Mi")
    assert reasons(decide_resize(running, resized), "warned") == ([("app", "outgrown")] if warned else [])
    assert reasons(decide_resize(resized, resized), "warned") == []


def test_a_reference_to_a_neighbours_limit_is_resolved_with_that_limit():
    reader = container("reader", cpu="0/8", env=[limit_ref("THEIRS", containerName="app"), limit_ref("MINE")])
    result = patched(pod(container(cpu="1/2"), reader))["spec"]["containers"][1]
    assert result["env"] == [{"name": "THEIRS", "value": "2"}, limit_ref("MINE")]


@pytest.mark.process
@pytest.mark.skipif(not shutil.which("java") and not os.environ.get("CI"), reason="NOT TESTED against a real JVM")
@pytest.mark.parametrize(
    ("pod_env", "image_env", "processors"),
    [
        ({"JDK_JAVA_OPTIONS": "-ea"}, {"JAVA_TOOL_OPTIONS": "-Dteam=ours"}, 37),
        ({"JAVA_TOOL_OPTIONS": "-Dteam=ours"}, {}, 37),
        ({"JDK_JAVA_OPTIONS": "-Dteam=ours"}, {}, 37),
        ({"JAVA_TOOL_OPTIONS": f"-Dteam=ours {FLAG}5"}, {}, 5),
    ],
)
def test_a_real_jvm_takes_the_pin_and_keeps_the_teams_flags(tmp_path, pod_env, image_env, processors):
    source = tmp_path / "Count.java"
    source.write_text(
        "class Count { public static void main(String[] a) {"
        ' System.out.print(Runtime.getRuntime().availableProcessors() + " " + System.getProperty("team")); } }'
    )
    pinned = env_of(
        first(patched(pod(container(cpu="1/36500m", **env(**pod_env), **PRIVILEGED)), runtimes(named("jvm"))))
    )
    run = subprocess.run([shutil.which("java"), source], env=image_env | pinned, capture_output=True, text=True)
    assert run.stdout == f"{processors} ours"
