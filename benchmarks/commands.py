"""`check` and `scan` at ten thousand, and at a tenth of that."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.load import distinct_reviews
from qosgate.formats.yaml import dump
from testbed.control_plane import ControlPlane
from testbed.programs import program
from testbed.webhook import QOSGATE

SIZES = (1000, 10_000)
OVERLAYS = 200

_DEPLOYMENT = """\
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: service-{0}
  namespace: team-{1}
  labels: {{app: service-{0}, team: team-{1}}}
spec:
  selector:
    matchLabels: {{app: service-{0}}}
  template:
    metadata:
      labels: {{app: service-{0}}}
    spec:
      securityContext:
        runAsNonRoot: true
      containers:
{2}"""
_CONTAINER = """\
        - name: {0}
          image: registry.example.com/{0}:1.{1}
          ports:
            - containerPort: 8080
          env:
            - name: PORT
              value: "8080"
            - name: LOG_FORMAT
              value: json
          readinessProbe:
            httpGet: {{path: /ready, port: 8080}}
          resources:
            requests: {{cpu: 100m, memory: 128Mi}}
            limits: {{cpu: 500m, memory: 256Mi}}
"""
_BESIDE = """\
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: service-{0}
  namespace: team-{0}
spec: {{scaleTargetRef: {{kind: Deployment, name: service-{0}}}, maxReplicas: 9}}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: service-{0}
  namespace: team-{0}
spec: {{hard: {{pods: "{0}"}}}}
"""
# From a small process of its own, because a child's peak memory starts at its parent's size.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, file=sys.stderr)
"""


def measure(*arguments: object) -> tuple[Any, float, float]:
    """The command's JSON, its seconds and its peak MiB."""
    command = [sys.executable, "-c", _MEASURE, QOSGATE, *arguments, "--output=json"]
    command += [] if arguments[0] == "top" else ["--fail-on=never"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, mib = map(float, done.stderr.split()[-2:])
    return json.loads(done.stdout), seconds, mib


def overlays(directory: Path) -> None:
    """Twenty applications, each a base of two Deployments under ten overlays that patch a limit."""
    for app in range(OVERLAYS // 10):
        containers = "".join(_CONTAINER.format(name, app) for name in ("app", "proxy"))
        files = {"base/kustomization.yaml": "resources: [app.yaml]"}
        files["base/app.yaml"] = "".join(_DEPLOYMENT.format(f"{app}-{n}", app, containers) for n in range(2))
        for number in range(10):
            sized = {"name": "app", "resources": {"limits": {"cpu": str(number + 1)}}}
            patch = {
                "kind": "Deployment",
                "apiVersion": "apps/v1",
                "metadata": {"name": f"service-{app}-0", "namespace": f"team-{app}"},
            }
            files[f"{number}/size.yaml"] = dump(patch | {"spec": {"template": {"spec": {"containers": [sized]}}}})
            files[f"{number}/kustomization.yaml"] = (
                f"namespace: env-{number}\nresources: [../base]\npatches: [{{path: size.yaml}}]"
            )
        for name, text in files.items():
            (directory / f"tree/{app}" / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / f"tree/{app}" / name).write_text(text)
    (directory / "tree/.git").mkdir()
    counting = directory / "kustomize"
    counting.write_text(f'#!/bin/sh\necho >> {directory}/builds\nexec {program("kustomize")} "$@"\n')
    counting.chmod(0o755)
    os.environ["PATH"] = f"{directory}{os.pathsep}{os.environ['PATH']}"

    start = time.perf_counter()
    for folder in directory.glob("tree/*/[0-9]"):
        subprocess.run([program("kustomize"), "build", folder], check=True, capture_output=True)
    alone = time.perf_counter() - start
    result, seconds, _ = measure("check", directory / "tree")
    builds = len((directory / "builds").read_text())
    print(
        f"check, {len(result['workloads'])} workloads in {OVERLAYS} overlays: {seconds:.1f} s, {builds} builds,", end=""
    )
    print(f" {seconds / alone:.2f} of the time of building them one after another")
    start = time.perf_counter()
    done = subprocess.run([QOSGATE, "fix", directory / "tree"], capture_output=True, text=True, check=True)
    builds = len((directory / "builds").read_text()) - builds
    print(f"fix: {time.perf_counter() - start:.1f} s, {builds} builds. {done.stderr.splitlines()[-1]}")


def _unplaced(path: Path, size: int) -> None:
    """`fix` on services with an autoscaler and a quota each, of which only every other one names its namespace."""
    with path.open("w") as file:
        for number in range(size):
            namespace = f"  namespace: team-{number}\n"
            text = _DEPLOYMENT.format(number, number, _CONTAINER.format("app", number)) + _BESIDE.format(number)
            file.write(text.replace(namespace, "") if number % 2 else text)
    start = time.perf_counter()
    done = subprocess.run([QOSGATE, "fix", "--fail-on=never", path], capture_output=True, text=True, check=True)
    print(f"fix, {size:,} services: {time.perf_counter() - start:.1f} s. {done.stderr.splitlines()[-1]}")


def run(directory: Path) -> None:
    for size in (60, 600):
        _unplaced(directory / f"unplaced-{size}.yaml", size)
    for size in SIZES:
        path = directory / f"{size}.yaml"
        containers = ["".join(_CONTAINER.format(name, n) for name in ("app", "proxy")) for n in range(size)]
        path.write_text("".join(_DEPLOYMENT.format(n, n % 100, containers[n]) for n in range(size)))
        result, seconds, mib = measure("check", path)
        megabytes = path.stat().st_size / 1e6
        print(f"check, {len(result['workloads']):,} workloads in {megabytes:.1f} MB: {seconds:.1f} s, {mib:.0f} MiB")

    pods = [review["request"]["object"] for review in distinct_reviews(SIZES[-1])]
    with ControlPlane(directory / "plane") as plane, ThreadPoolExecutor(4) as pool:
        for done, size in zip((0, *SIZES), SIZES, strict=False):
            list(pool.map(plane.create, pods[done:size]))
            result, seconds, mib = measure("scan", "-A", "--kubeconfig", plane.kubeconfig())
            print(f"scan, {len(result['workloads']):,} pods, each its own workload: {seconds:.1f} s, {mib:.0f} MiB")
