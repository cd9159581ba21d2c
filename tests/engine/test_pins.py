import os
import shutil
import subprocess

import pytest

from tests.builders import container, decide, env_of, first, limit_ref, patched, pod, reasons

FLAG = "-XX:ActiveProcessorCount="
ALL_THREE = {"GOMAXPROCS": "3", "DOTNET_PROCESSOR_COUNT": "3", "JDK_JAVA_OPTIONS": f"{FLAG}3"}
FROM_CONFIGMAP = {"valueFrom": {"configMapKeyRef": {"name": "java", "key": "options"}}}
ENV_FROM = [{"secretRef": {"name": "settings"}}]


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


@pytest.mark.parametrize(
    ("fields", "rule", "expected"),
    [
        ({}, "", ALL_THREE),
        ({"image": "example.com/javascript-app"}, "", ALL_THREE),
        ({"image": "envoyproxy/envoy:v1.31.2"}, "", ALL_THREE),
        ({"cpu": "1m/1m"}, "", {"GOMAXPROCS": "2", "DOTNET_PROCESSOR_COUNT": "1", "JDK_JAVA_OPTIONS": f"{FLAG}1"}),
        ({"cpu": "1m/1m"}, "minimum: 3", ALL_THREE),
        ({"cpu": "1/1000"}, "", {}),
        ({}, "pin: false", {}),
        ({}, "images: [{image: 'example.com/*', runtime: go}, {image: '*', runtime: jvm}]", {"GOMAXPROCS": "3"}),
        ({"image": "rabbitmq:4"}, "images: [{image: 'rabbitmq:*', runtime: none}]", {}),
        ({"image": "timberio/vector:1", "env": env(VECTOR_THREADS="2")}, "", {"VECTOR_THREADS": "2"}),
        ({"image": "mcr.microsoft.com/dotnet/aspnet:9.0"}, "", {"DOTNET_PROCESSOR_COUNT": "3"}),
        ({"command": ["/opt/bin/java", "-jar", "a.jar"]}, "", {"JDK_JAVA_OPTIONS": f"{FLAG}3"}),
        ({"command": ["java"], "args": [f"{FLAG}9"]}, "", {}),
        ({"env": env(JAVA_OPTS=f"{FLAG}9")}, "", {"JAVA_OPTS": f"{FLAG}9"}),
        ({"env": env(JAVA_TOOL_OPTIONS="-Xmx1g")}, "", {"JAVA_TOOL_OPTIONS": f"{FLAG}3 -Xmx1g"}),
        ({"env": [{"name": "JDK_JAVA_OPTIONS"}]}, "", {"JDK_JAVA_OPTIONS": f"{FLAG}3"}),
        ({"image": "openjdk:8", "env": env(JAVA_TOOL_OPTIONS="-ea")}, "", {"JAVA_TOOL_OPTIONS": f"{FLAG}3 -ea"}),
        ({"image": "acme/orders-java:8f3a2c1"}, "", {"JDK_JAVA_OPTIONS": f"{FLAG}3"}),
        ({"image": "acme/orders-java:1.8.3"}, "", {"JDK_JAVA_OPTIONS": f"{FLAG}3"}),
        ({"image": "acme.example/java-team/proxy:1"}, "", ALL_THREE),
        ({"image": "rabbitmq:4", "env": env(ERL_FLAGS="+S 2:2")}, "", {"ERL_FLAGS": "+S 2:2"}),
        ({"image": "tomcat:8.5-jdk17"}, "", {"JDK_JAVA_OPTIONS": f"{FLAG}3"}),
        ({"env": env(GOMAXPROCS="9"), "envFrom": ENV_FROM}, "", {"GOMAXPROCS": "9"}),
        ({"image": "golang", "args": ["GOMAXPROCS=9 exec app"]}, "", {}),
        ({"envFrom": ENV_FROM}, "envFrom: pin", ALL_THREE),
        ({"env": [limit_ref("GOMAXPROCS"), limit_ref("M", divisor="1m")]}, "", {"GOMAXPROCS": "3", "M": "2500"}),
    ],
)
def test_pins(fields, rule, expected):
    result = first(patched(pod(container(**{"cpu": "1/2500m", **fields})), f"rules: {{runtimes: {{{rule}}}}}"))
    assert "cpu" not in result["resources"]["limits"]
    assert env_of(result) == expected


@pytest.mark.parametrize(
    ("fields", "rule", "reason"),
    [
        ({"envFrom": ENV_FROM}, "", "env-from"),
        ({"env": [{"name": "JAVA_TOOL_OPTIONS", **FROM_CONFIGMAP}]}, "", "cannot-pin"),
        ({"image": "eclipse-temurin:8-jre"}, "", "cannot-pin"),
        ({"image": "tomcat:9-jdk8"}, "", "cannot-pin"),
        ({}, "unknown: keepLimit", "unknown-runtime"),
        ({}, "unknown: keepLimit, pin: false", "unknown-runtime"),
        ({"image": "rabbitmq:4", "env": env(COOKIE="ab+S9==", ERL_FLAGS="+SDio 64")}, "", "limit-is-read"),
        ({"env": [limit_ref("CORES")]}, "pin: false", "limit-is-read"),
        ({"image": "registry.k8s.io/ingress-nginx/controller:v1.13.0@sha256:ab"}, "", "limit-is-read"),
        ({"image": "envoyproxy/envoy:v1.38.0"}, "pin: false", "limit-is-read"),
        ({"env": env(NGINX_ENTRYPOINT_WORKER_PROCESSES_AUTOTUNE="1")}, "", "limit-is-read"),
        ({}, "images: [{image: '*', runtime: cgroup}]", "limit-is-read"),
    ],
)
def test_a_limit_stays_where_it_cannot_be_pinned(fields, rule, reason):
    decision = decide(pod(container(**fields)), f"rules: {{runtimes: {{{rule}}}}}")
    assert (reasons(decision, "kept"), decision.changes) == ([("app", reason)], ())


def test_the_containers_annotation_beats_the_pods_which_beats_the_policy():
    annotations = {"qosgate.io/runtime": "dotnet", "qosgate.io/runtime.b": "go"}
    manifest = pod(container("a"), container("b"), metadata={"annotations": annotations})
    result = patched(manifest, "rules: {runtimes: {images: [{image: '*', runtime: jvm}]}}")
    assert [list(env_of(each)) for each in result["spec"]["containers"]] == [["DOTNET_PROCESSOR_COUNT"], ["GOMAXPROCS"]]


def test_a_reference_to_a_neighbours_limit_is_resolved_with_that_limit():
    reader = container("reader", cpu="0/8", env=[limit_ref("THEIRS", containerName="app"), limit_ref("MINE")])
    result = patched(pod(container(cpu="1/2"), reader))["spec"]["containers"][1]
    assert result["env"] == [{"name": "THEIRS", "value": "2"}, limit_ref("MINE")]


@pytest.mark.process
@pytest.mark.skipif(not shutil.which("java") and not os.environ.get("CI"), reason="NOT TESTED against a real JVM")
@pytest.mark.parametrize(
    ("pod_env", "image_env", "processors"),
    [
        ({}, {"JAVA_TOOL_OPTIONS": "-Dteam=ours"}, 37),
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
    pinned = env_of(first(patched(pod(container(cpu="1/36500m", env=env(**pod_env))))))
    run = subprocess.run([shutil.which("java"), source], env=image_env | pinned, capture_output=True, text=True)
    assert run.stdout == f"{processors} ours"
