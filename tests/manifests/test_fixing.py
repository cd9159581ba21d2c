import json
from random import Random
from textwrap import dedent, indent
from typing import NamedTuple

import pytest
import yaml

from qosgate.commands.fix import fix as fix_files
from qosgate.commands.inputs import Inputs
from qosgate.manifests.inventory import Selection
from tests.builders import resources, shown
from tests.generators import random_pod, random_rules

HEAD = "# Café ☕ \U0001f600\napiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n"
NO_PINS = "rules: {runtimes: {pin: false}, requests: {defaults: {cpu: 50m}}}"


class Fixed(NamedTuple):
    text: str
    left: list


@pytest.fixture
def fix(tmp_path):
    def fix(text, policy=""):
        (tmp_path / "in.yaml").write_bytes(text.encode())
        (tmp_path / "policy").write_text(policy)
        result = fix_files(Selection([str(tmp_path)]), Inputs(tmp_path / "policy"), write=False)
        assert result.unread == []
        return Fixed(next(iter(result.texts.values()), text), result.left + result.unjudged)

    return fix


CASES = {
    "a lone limit, with comments": (
        NO_PINS,
        """
        - name: app
          image: x
          resources:
            limits:
              # before
              cpu: 1  # why
          # after
        """,
        """
        - name: app
          image: x
          resources:
            # before
            # why
            requests:
              cpu: "1"
          # after
        """,
    ),
    "flow style": (
        NO_PINS,
        """
        - {name: a, image: x, resources: {limits: {cpu: 2, memory: 1Gi}, requests: { cpu: '1' }}}
        - {name: b, image: x, resources: {limits: { memory: 1Gi, cpu: .5 }}}
        """,
        """
        - {name: a, image: x, resources: {limits: {memory: 1Gi}, requests: { cpu: '1' }}}
        - {name: b, image: x, resources: {limits: { memory: 1Gi }, requests: {cpu: "0.5"}}}
        """,
    ),
    "null and empty parents": (
        NO_PINS,
        """
        - name: a
          resources:  # later
          image: x
        - name: b
          resources: {}
          image: x
        - name: c
          image: x
          args:
          - |
            script
        """,
        """
        - name: a
          resources:  # later
            requests:
              cpu: 50m
          image: x
        - name: b
          resources: {requests: {cpu: 50m}}
          image: x
        - name: c
          image: x
          args:
          - |
            script
          resources:
            requests:
              cpu: 50m
        """,
    ),
    "variables": (
        "rules: {runtimes: {images: [{image: java, runtime: jvm}]}}",
        """
        - name: app
          image: java
          securityContext: {privileged: true}
          env:
          - # non-prod
            name: JAVA_TOOL_OPTIONS
            value: >-
              -Xmx1g
              -ea
          - valueFrom:
              resourceFieldRef:
                resource: limits.cpu # cores
            name: CORES
          resources: {requests: {cpu: 1}, limits: {cpu: 3}}
        """,
        """
        - name: app
          image: java
          securityContext: {privileged: true}
          env:
          - # non-prod
            name: JAVA_TOOL_OPTIONS
            value: >-
              -XX:ActiveProcessorCount=3 -Xmx1g
              -ea
          - value: "3" # cores
            name: CORES
          resources: {requests: {cpu: 1}}
        """,
    ),
    "an anchor whose users all change": (
        NO_PINS,
        """
        - &base
          name: a
          image: x
          resources: &size
            requests: {cpu: 1}
            limits:
              cpu: 2
              memory: 1Gi
        - {name: b, image: x, resources: *size}
        - {<<: *base, name: c}
        """,
        """
        - &base
          name: a
          image: x
          resources: &size
            requests: {cpu: 1}
            limits:
              memory: 1Gi
        - {name: b, image: x, resources: *size}
        - {<<: *base, name: c}
        """,
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "none at the end"])
def test_only_the_edit_changes(fix, case, ending):
    policy, *texts = CASES[case]
    before, after = (HEAD + indent(dedent(text).lstrip("\n"), "  ") for text in texts)
    if ending == "\r\n":
        before, after = before.replace("\n", ending), after.replace("\n", ending)
    elif ending != "\n" and "script" not in before:
        before, after = before.rstrip("\n"), after.rstrip("\n")
    assert fix(before, policy) == (after, [])
    assert fix(after, policy) == (after, [])


def test_a_workload_whose_anchor_reaches_a_kept_limit_is_left_and_its_neighbour_is_fixed(fix):
    def item(name, *containers):
        spec = f"{{containers: [{', '.join(containers)}]}}"
        return f"- {{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {spec}}}\n"

    size = "{requests: {cpu: 1}, limits: {cpu: 2, memory: 1Gi}}"
    shared = item("a", f"{{name: a, image: x, resources: &r {size}}}", "{name: b, image: db, resources: *r}")
    plain = item("b", f"{{name: a, image: x, resources: {size}}}")
    fixed = fix(
        f"kind: List\nitems:\n{shared}{plain}", NO_PINS + "\nexemptions: [{match: {images: [db]}, rules: [cpuLimit]}]"
    )
    assert fixed.text == f"kind: List\nitems:\n{shared}{plain.replace('cpu: 2, ', '')}"
    assert [(each.workload.name, "anchor" in why) for each, why in fixed.left] == [("a", True)]


def test_the_mount_is_written_in_the_style_of_a_template_that_has_no_metadata(fix):
    before = """\
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: once
        spec:
          template:
            spec:
              containers:
                - name: app
                  image: x
                  resources: {requests: {cpu: 1}%s}
        """
    added = """\
                  volumeMounts:
                    - name: qosgate-cpu
                      mountPath: /sys/fs/cgroup/cpu.max
                      subPath: 1500m
                      readOnly: true
              volumes:
                - name: qosgate-cpu
                  downwardAPI:
                    items:
                      - path: 1500m
                        fieldRef:
                          fieldPath: "metadata.annotations['qosgate.io/cpu-max-1500m']"
            metadata:
              annotations:
                qosgate.io/cpu-max-1500m: "150000 100000\\n"
        """
    assert fix(dedent(before % ", limits: {cpu: 1.5}")) == (dedent(before.rstrip(" ") % "" + added), [])


def test_a_patch_without_an_image_is_left(fix):
    text = HEAD + "  - {name: app, resources: {limits: {cpu: 2}}}\n"
    assert (fix(text).text, "part of a patch" in fix(text).left[0].message) == (text, True)


STYLES = {
    "block": lambda manifest: yaml.safe_dump(manifest),
    "wide": lambda manifest: yaml.safe_dump(manifest, indent=4, sort_keys=False).rstrip("\n"),
    "mixed": lambda manifest: yaml.safe_dump(manifest, default_flow_style=None, width=40),
    "flow": lambda manifest: yaml.safe_dump(manifest, default_flow_style=True, default_style="'"),
    "json": lambda manifest: json.dumps(manifest, indent=2),
    "compact json": lambda manifest: json.dumps(manifest, separators=(",", ":")),
}


@pytest.mark.parametrize("style", STYLES)
def test_generated_manifests_are_all_fixed_for_good(fix, style):
    random, changed = Random(5), 0
    for _ in range(120):
        text, policy = STYLES[style](random_pod(random)), json.dumps({"rules": random_rules(random)})
        fixed = fix(text, policy)
        assert (fixed.left, fix(fixed.text, policy)) == ([], (fixed.text, [])), text
        assert "json" not in style or json.loads(fixed.text)
        changed += fixed.text != text
    assert changed > 60


@pytest.mark.parametrize("style", STYLES)
def test_fixed_manifests_that_are_given_limits_again_are_fixed_again(fix, style):
    random, changed = Random(6), 0
    for _ in range(60):
        once = yaml.safe_load(fix(json.dumps(random_pod(random))).text)
        for each in once["spec"]["containers"]:
            each["resources"] = resources(random.choice(["1", "0/1", "1/3", "1/1500m"]))
        fixed = fix(STYLES[style](once))
        assert (fixed.left, fix(fixed.text)) == ([], (fixed.text, [])), once
        changed += shown(yaml.safe_load(fixed.text)) != shown(once)
    assert changed > 20
