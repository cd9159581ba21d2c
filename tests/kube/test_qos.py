import json
from random import Random

from qosgate.kube.blocks import blocks_of
from qosgate.kube.pod import COMPUTE_RESOURCES, PodSpec, Resources, from_builtins
from qosgate.kube.qos import qos_class
from qosgate.kube.validity import why_invalid
from testbed.webhook import BYPASS_LABEL
from tests.builders import ORACLE
from tests.generators import random_pod, random_resources


def compute(block):
    return [{key: values.get(key) for key in COMPUTE_RESOURCES} for values in (block.requests, block.limits)]


def test_defaulting_and_class_agree_with_every_recorded_answer():
    cases = [json.loads(line) for line in (ORACLE / "qos_oracle.jsonl").read_text().splitlines()]
    assert len(cases) == 420
    for case in cases:
        blocks = blocks_of(from_builtins(case["spec"], PodSpec))
        stored = {
            **case["defaulted"]["containers"],
            **case["defaulted"]["initContainers"],
            None: case["defaulted"]["pod"],
        }
        assert qos_class(blocks) == case["qosClass"], case
        assert why_invalid(blocks) is None, case
        for block in blocks:
            assert compute(block) == compute(from_builtins(stored[block.name], Resources)), case


def test_class_and_validity_agree_with_a_real_server(plane, namespace, minor):
    random, seen = Random(1), set()
    for _ in range(400):
        manifest = random_pod(random, namespace, pod_level=False)
        manifest["metadata"]["labels"] = {BYPASS_LABEL: "yes"}
        if minor >= 34 and random.random() < 0.5:
            manifest["spec"]["resources"] = random_resources(random)
        blocks = blocks_of(from_builtins(manifest["spec"], PodSpec))
        response = plane.submit(manifest, dry_run=True)
        actual = "invalid" if response.status_code == 422 else response.json()["status"]["qosClass"]
        assert ("invalid" if why_invalid(blocks) else qos_class(blocks)) == actual, (manifest, response.text)
        seen.add(actual)
    assert seen >= {"Guaranteed", "Burstable", "BestEffort"}
