"""fix --sizes."""

import json

import pytest
import yaml

from tests.builders import autoscaler, container, first, limit_range, quota, resources, utilization, workload

MIB = 1 << 20
API = workload("Deployment", container(cpu="1/4", memory="512Mi/1Gi"))
SCALER = autoscaler(utilization("cpu", 60))
LIVE_SCALER = {
    "namespace": "shop",
    "name": "api",
    "workload": "Deployment/api",
    "metrics": [{"name": "cpu", "target": "60%"}],
}


def usage(name="app", cpu=0.5, memory=None, **seen):
    declared = {"cpuRequest": 1, "cpuLimit": None, "memoryRequest": 512 * MIB, "memoryLimit": 1024 * MIB} | seen
    return {"container": name, "role": "container", "recommendedCpu": cpu, "recommendedMemory": memory, **declared}


def report(*usages, **more):
    found = {"kind": "Deployment", "namespace": "shop", "name": "api", "pods": 4, "usage": usages or [usage()]}
    return {
        "report": json.dumps(
            {"version": 1, "workloads": [found], "autoscalers": [], "quotas": [], "limitRanges": [], **more}
        )
    }


def sizes_and_target(deployment, scaler):
    return first(deployment["spec"]["template"])["resources"], scaler["spec"]["metrics"][0]["resource"]["target"][
        "averageUtilization"
    ]


def test_requests_move_with_the_target_in_which_an_injected_sidecar_counts_unchanged(tree, qosgate):
    tree(
        {"api.yaml": API, "hpa.yaml": SCALER}
        | report(usage(memory=300 * MIB), usage("proxy", 0.1), autoscalers=[LIVE_SCALER])
    )
    assert qosgate("fix", ".", "--sizes=report").returncode == 0
    texts = tree.texts()
    assert sizes_and_target(*(yaml.safe_load(texts[name]) for name in ("api.yaml", "hpa.yaml"))) == (
        resources("500m/4", "300Mi/1Gi"),
        80,
    )
    assert (qosgate("fix", ".", "--sizes=report").returncode, tree.texts()) == (0, texts)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        (report(autoscalers=[LIVE_SCALER]), "is not among the inputs"),
        (report(autoscalers=[LIVE_SCALER | {"scaledObject": "queue"}]), 'ScaledObject "queue"'),
        (
            report(autoscalers=[LIVE_SCALER]) | {"hpa.yaml": autoscaler(utilization("cpu", 70))},
            "is not as in the report",
        ),
        (report(autoscalers=[LIVE_SCALER]) | {"hpa.yaml": SCALER | {"sops": {"mac": "x"}}}, "SOPS"),
        (report(usage(), usage("proxy", cpuRequest=None)) | {"hpa.yaml": SCALER}, "would start it"),
        (report(usage(cpu=0.01)) | {"hpa.yaml": SCALER}, "aim at 6,000%"),
        (report() | {"staging/api.yaml": API}, "more than once"),
        (report(usage(cpuRequest=2)), "other sizes than the report saw"),
        (report(usage(memoryLimit=2048 * MIB)), "other sizes than the report saw"),
        (report(usage(cpu=5)), "would pass its cpu limit"),
        (report(usage(memory=2048 * MIB)), "would pass its memory limit"),
        (report(usage(cpu=4, memory=1024 * MIB)), "QoS class"),
        (report(limitRanges=[limit_range(min={"cpu": "800m"})]), "min.cpu in LimitRange"),
        (report() | {"range.yaml": limit_range(maxLimitRequestRatio={"cpu": "4"})}, "maxLimitRequestRatio.cpu"),
        (report(usage(cpu=2), quotas=[quota() | {"spec": {"hard": {"requests.cpu": "9"}}}]), "has no room"),
    ],
)
def test_what_is_not_safe_is_left(tree, qosgate, files, why):
    texts = tree({"api.yaml": API} | files).texts()
    run = qosgate("fix", ".", "--sizes=report")
    assert (run.returncode, tree.texts(), why in run.stderr) == (1, texts, True), run.stderr


def test_an_autoscaler_that_cannot_be_written_holds_its_workload_back(tree, qosgate, tmp_path):
    texts = tree({"api.yaml": API, "hpa.yaml": SCALER} | report()).texts()
    (tmp_path / "hpa.yaml").chmod(0o444)
    assert ("read-only" in qosgate("fix", ".", "--sizes=report").stderr, tree.texts()) == (True, texts)


@pytest.mark.parametrize("has_dev", [False, True])
def test_only_the_overlay_that_was_measured_changes(tree, qosgate, has_dev):
    patches = [
        {
            "patch": json.dumps([{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]),
            "target": {"name": "api"},
        }
    ]
    tree(
        {
            "base/kustomization.yaml": {"resources": ["a.yaml"]},
            "base/a.yaml": tuple(each | {"metadata": {"name": "api"}} for each in (API, SCALER)),
        }
    )
    own = (
        [{**patches[0], "target": {"kind": kind}} for kind in ("Deployment", "HorizontalPodAutoscaler")]
        if has_dev
        else []
    )
    tree(
        {"prod/kustomization.yaml": {"resources": ["../base"], "namespace": "shop", "patches": own}}
        | report(autoscalers=[LIVE_SCALER])
    )
    tree({"dev/kustomization.yaml": {"resources": ["../base"], "namespace": "dev"}} if has_dev else {})
    run = qosgate("fix", ".", "--sizes=report")
    assert ("wrote   prod/kustomization.yaml" in run.stderr, "wrote   base" in run.stderr) == (has_dev, False)
    assert sizes_and_target(*tree.build("prod")) == (resources("500m/4", "512Mi/1Gi"), 120), run.stderr
    assert not has_dev or sizes_and_target(*tree.build("dev")) == (resources("1/4", "512Mi/1Gi"), 60)


def test_an_overlay_with_no_patch_is_told_to_get_one_which_works(tree, qosgate):
    shared = tuple(each | {"metadata": {"name": "api"}} for each in (API, SCALER))
    tree({"base/kustomization.yaml": {"resources": ["a.yaml"]}, "base/a.yaml": shared})
    tree(report(autoscalers=[LIVE_SCALER]))
    overlays = {each: {"resources": ["../base"], "namespace": each} for each in ("shop", "dev")}
    tree({f"{name}/kustomization.yaml": each for name, each in overlays.items()})
    assert "add a patch file that repeats that" in qosgate("fix", ".", "--sizes=report").stderr
    tree({"shop/own.yaml": shared, "shop/kustomization.yaml": overlays["shop"] | {"patches": [{"path": "own.yaml"}]}})
    assert qosgate("fix", ".", "--sizes=report").returncode == 0
    assert sizes_and_target(*tree.build("shop")) == (resources("500m/4", "512Mi/1Gi"), 120)
    assert sizes_and_target(*tree.build("dev")) == (resources("1/4", "512Mi/1Gi"), 60)


def test_a_sample_or_another_file_is_no_report(tree, qosgate):
    tree({"api.yaml": API, "sample": qosgate("report", "--sample", "-ojson").stdout})
    for name in ("sample", "api.yaml"):
        assert "is not the output of `qosgate report -o json`" in qosgate("fix", ".", f"--sizes={name}").stderr
