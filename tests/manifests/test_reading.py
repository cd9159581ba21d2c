import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qosgate.formats.yaml import load_yaml
from qosgate.manifests.read import sources
from tests.builders import ROOT, inventory_of, pod, workload

SHOP = (ROOT / "examples/manifests/shop.yaml").read_text()
POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: app\n"
WHOLE = POD + "    image: app\n"
AS_JSON = [json.loads(json.dumps(each)) for each in load_yaml(SHOP)]
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "in.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return inventory_of(tmp_path)

    return read


def pods(inventory):
    assert inventory.unread == []
    return [(str(each), each.pod) for each, _ in inventory.workloads]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(SHOP.replace("\n", "\r\n").encode("utf-8-sig"), id="crlf and bom"),
        pytest.param(SHOP.replace("---\n", "---\n\ufeff", 1).replace("---\na", "\ufeff---\na"), id="joined files"),
        pytest.param(SHOP.encode("utf-16"), id="utf-16"),
        pytest.param("---\n" + SHOP.replace("---", "--- # next\n# nothing\n---") + "---\n...\n", id="empty documents"),
        pytest.param(SHOP + "---\nreplicas: !Ref x\n---\n- a\n---\napiVersion: x.io/v1\nkind: Job\n", id="other yaml"),
        pytest.param(SHOP.replace("cpu: 500m", "cpu: .5").replace("1500m", "1.5"), id="numbers"),
        pytest.param(SHOP.replace("postgres:17", "postgres:17\n          env:\n          args: ~"), id="nulls"),
        pytest.param(json.dumps({"kind": "List", "items": AS_JSON, "note": "\U0001f600"}, indent="\t"), id="list"),
        pytest.param("\n".join(map(json.dumps, AS_JSON)), id="json stream"),
    ],
)
def test_another_spelling_gives_the_same_pods(read, content):
    assert pods(read(content)) == pods(read(SHOP)) != []


def test_every_kind_with_a_pod_template(read):
    kinds = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"]
    controller = workload("ReplicaSet") | {"apiVersion": "v1", "kind": "ReplicationController"}
    template = pod() | {"kind": "PodTemplate", "template": pod(), "spec": None}
    typed_list = {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a"}, "spec": pod()["spec"]}]}
    found = pods(read("\n".join(map(json.dumps, [*map(workload, kinds), controller, template, typed_list]))))
    assert [each.spec.containers[0].name for _, each in found] == ["app"] * 9


def test_yaml_is_resolved_as_kubectl_does(plane):
    values = "010 0x10 0o17 1_000 1e3 .5 +1 1. 08 y No ~ '1' 1:30 2027-01-01 ="
    text = """
apiVersion: example.com/v1
kind: Sample
metadata: {name: a, annotations: {a: b}}
base: &base {a: 1, b: 1}
other: &other {a: 2, c: 2}
merged: {b: 0, <<: [*base, *other], c: 3, d: 1, d: 2, on: 1}
values:
""" + "".join(f"- {value}\n" for value in values.split())
    kubectls = plane.kubectl("annotate", "--local", "-f-", "-ojson", "--overwrite", "a=b", stdin=text)
    assert load_yaml(text) == [json.loads(kubectls.stdout)]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (POD + "    image: {{ .Values.image }}\n", 8, "unrendered template"),
        (POD + '    image: "{{ .Values.image }}"\n', 1, "unrendered template"),
        ("{{- if .Values.enabled }}\n" + POD + "{{- end }}\n", 1, "unrendered template"),
        (POD + "\timage: x\n", 8, "tab"),
        (POD + '    image: "x\n    args: []\n', 8, "quoted scalar"),
        (POD + "    resources:\n      limits: {memory: 1GB}\n", 9, "'1GB' is not a quantity"),
        (
            POD + "    env:\n    - name: PORT\n      value: 80\n",
            9,
            "env[0].value is not valid: Expected `str`, got `int`. Put it in",
        ),
        (POD + "    resources: *gone\n", 8, "refers to no anchor"),
        (POD + "    image: \x00\n", 8, "control characters"),
        (POD.replace("kind: Pod", "kind: pod"), 1, "kind: Pod"),
        (POD.replace("kind:", "Kind:").replace("apiV", "apiv"), 1, "no kind"),
        (POD.replace("v1", "core.k8s.io/v1"), 1, "apiVersion: v1"),
        (POD.replace("kind: Pod", "kind: Podd"), 1, "v1 has no kind 'Podd'"),
        (POD.replace("apiVersion", "apiversion"), 1, "has no apiVersion. Use apiVersion: v1"),
        (POD.replace("  name: web\n", ""), 1, "no metadata.name"),
        (POD.replace("kind: Pod\n", ""), 1, "no kind"),
        (POD.replace("v1\nkind: Pod", "extensions/v1beta1\nkind: Deployment"), 1, "apiVersion: apps/v1"),
        pytest.param(BOMB, 18, "aliases expand to more than 1,000,000", id="alias bomb"),
        pytest.param(f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 999}]", 2, "characters", id="one long string"),
        pytest.param("- " * 200_000, 1, "nested more than 100 deep", id="deep"),
    ],
)
def test_what_cannot_be_read_is_named_and_the_rest_is_still_read(read, text, line, cause):
    inventory = read(f"{WHOLE}---\n{text}\n---\n{WHOLE}")
    [unread] = inventory.unread
    assert (unread.line - 9, len(inventory.workloads)) == (line, 2)
    assert cause in unread.message


def test_a_file_that_is_too_large_or_not_utf_8_is_unread(read, tmp_path):
    assert read(b"a: b\n# caf\xe9\n").unread[0].line == 2
    with (tmp_path / "in.yaml").open("wb") as file:
        file.truncate(sources.MAX_FILE_BYTES + 1)
    assert "larger than 128 MiB" in inventory_of(tmp_path).unread[0].message


@given(st.integers(0, len(SHOP)), st.integers(0, 40), st.text("{}[]:,-&*!|>#\"'\n ~<1a", max_size=6))
def test_a_damaged_file_gives_workloads_or_unread_lines(tmp_path_factory, position, length, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(SHOP[:position] + junk + SHOP[position + length :])
    inventory = inventory_of(path)
    assert inventory.workloads or inventory.unread or inventory.unjudged
    assert all(each.line >= 1 for each in inventory.unread)
