"""check and fix on all else that a repository holds."""

import json
import os
import resource
import signal
import subprocess

import pytest
import yaml

from qosgate.commands.fix import fix
from qosgate.commands.inputs import Inputs
from qosgate.manifests.edit import writer
from qosgate.manifests.inventory import Selection
from testbed.webhook import QOSGATE
from tests.builders import container, cpu_max, pod, quota, shown, workload

API = workload("Deployment")
TEMPLATE = API["spec"]["template"]
CHART = {
    "shop/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
    "shop/values.yaml": "resources:\n  limits:\n    cpu: 700m\n    memory: 1Gi\n  requests: {memory: 1Mi}\n",
    "shop/values-prod.yaml": "resources:\n  limits: {cpu: 3}\n",
    "shop/templates/pod.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n"
    "  - {name: app, image: app, resources: {{ toJson .Values.resources }} }\n",
}
MESHED = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "shop", "annotations": {"config.linkerd.io/proxy-cpu-limit": "1"}},
}


def checked(qosgate, *arguments):
    run = qosgate("check", *arguments, "-ojson")
    return json.loads(run.stdout) | {"status": run.returncode, "notes": run.stderr}


def places(remarks):
    return [f"{each['file']}:{each['line']}" for each in remarks]


def test_a_chart_is_judged_as_it_renders_and_never_edited(tree, qosgate):
    texts = tree(CHART).texts()
    for named in (".", "shop/templates/pod.yaml"):
        assert places(checked(qosgate, named)["workloads"][0]["findings"][:1]) == ["shop/values.yaml:3"]
    assert places(checked(qosgate, ".")["unjudged"]) == ["shop/values-prod.yaml:2"]
    result = checked(qosgate, ".", "--values=shop/values-prod.yaml")
    assert ("limit of 3 removed" in str(result["workloads"]), result["unjudged"], result["unread"]) == (True, [], [])
    assert ("rendered by Helm" in qosgate("fix", ".").stderr, tree.texts()) == (True, texts)


@pytest.mark.parametrize("cause", ["no helm", "a required value"])
def test_a_chart_that_does_not_render_is_one_note_and_its_limits_are_named(tree, qosgate, programs, cause):
    tree(CHART | {"shop/templates/more.yaml": '{{ required "Set the host." .Values.host }}'})
    programs(*[] if cause == "no helm" else ["helm"])
    result = checked(qosgate, ".")
    assert (result["status"], result["unread"], len(result["notes"].splitlines()), len(result["unjudged"])) == (
        1,
        [],
        1,
        2,
    )


def test_a_chart_holds_back_no_other_file(tree, qosgate):
    tree(case="chart-in-repo")
    assert (qosgate("fix", ".").returncode, b"qosgate-cpu" in tree.texts()["apps/orders.yaml"]) == (0, True)


def custom(api_version, kind, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "api"}, "spec": spec}


@pytest.mark.parametrize(
    ("manifest", "path"),
    [
        (custom("argoproj.io/v1alpha1", "Rollout", {"template": TEMPLATE}), "spec template"),
        (
            custom("keda.sh/v1alpha1", "ScaledJob", {"jobTargetRef": {"template": TEMPLATE}}),
            "spec jobTargetRef template",
        ),
        (custom("apps.openshift.io/v1", "DeploymentConfig", {"template": TEMPLATE}), "spec template"),
        (custom("apps.kruise.io/v1alpha1", "CloneSet", {"template": TEMPLATE}), "spec template"),
        ({"apiVersion": "template.openshift.io/v1", "kind": "Template", "objects": [API]}, "objects 0 spec template"),
    ],
)
def test_a_custom_workload_is_fixed_as_its_pods_would_be(tree, qosgate, manifest, path):
    tree({"a.yaml": manifest, "policy": "rules: {cpuLimit: {owners: [CloneSet.apps.kruise.io]}}"})
    assert ("owner" in qosgate("check", ".", "-ojson").stdout) == (manifest["kind"] == "CloneSet")
    assert qosgate("fix", ".", "--policy=policy").returncode == 0
    template = yaml.safe_load(tree.texts()["a.yaml"])
    for step in path.split():
        template = template[int(step) if step.isdigit() else step]
    assert shown(template) == {"app": cpu_max(0.5)}


def test_a_knative_service_gets_only_a_volume_that_knative_allows(tree, qosgate):
    unnamed = {key: value for key, value in container().items() if key != "name"}
    tree({"a.yaml": custom("serving.knative.dev/v1", "Service", {"template": {"spec": {"containers": [unnamed]}}})})
    assert (qosgate("fix", ".").returncode, qosgate("check", ".").returncode) == (0, 0)
    spec = yaml.safe_load(tree.texts()["a.yaml"])["spec"]["template"]["spec"]
    [volume], [mount] = spec["volumes"], spec["containers"][0]["volumeMounts"]
    assert (volume.keys(), volume["name"]) == ({"name", "projected"}, mount["name"])


def test_every_other_limit_is_named_with_its_line(tree, qosgate):
    values = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec:\n  helm:\n    values: |\n"
    values += "      a: b\n      resources:\n        limits:\n          cpu: 2\n"
    values += "    parameters:\n    - name: resources.limits.cpu\n      value: 1500m\n"
    parameters = {"kind": "Template", "objects": [pod(container(cpu="/${CPU}"))]}
    patch = workload("Deployment", {"name": "app", "resources": {"limits": {"cpu": "1"}}})
    tree(
        {"text.yaml": values, "parameters.json": json.dumps(parameters), "patch.json": json.dumps(patch)},
        "nested-limits",
    )
    result = checked(qosgate, ".")
    assert (result["status"], result["workloads"], result["unread"]) == (1, [], [])
    assert places(result["unjudged"]) == [
        *("application.yaml:10", "helmrelease.yaml:15", "parameters.json:1", "patch.json:1", "prometheus.yaml:6"),
        *("rgd.yaml:27", "text.yaml:9", "text.yaml:12"),
    ]
    assert qosgate("check", ".", "--fail-on=denied").returncode == 0


def test_what_makes_no_pods_gets_no_note(tree, qosgate):
    tree({"pool.yaml": custom("karpenter.sh/v1", "NodePool", {"limits": {"cpu": 1000}})}, "not-pod-makers")
    run = qosgate("check", ".")
    assert (run.returncode, run.stdout, run.stderr) == (0, "There are no workloads in the input.\n", "")


def test_a_folder_that_flux_patches_is_left(tree, qosgate):
    patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/resources/limits/cpu", "value": "8"}]
    flux = custom(
        "kustomize.toolkit.fluxcd.io/v1", "Kustomization", {"path": "./apps", "patches": [{"patch": yaml.dump(patch)}]}
    )
    texts = tree({"apps/api.yaml": API, "flux.yaml": flux}).texts()
    assert ("patches it on its way" in qosgate("fix", ".").stderr, tree.texts()) == (True, texts)


def test_a_baseline_lets_only_new_findings_fail_wherever_lines_move(tree, qosgate, tmp_path):
    tree({"apps/api.yaml": API}, "nested-limits")
    assert qosgate("check", ".", "--write-baseline=known.json").returncode == 0
    for name, text in tree.texts().items():
        (tmp_path / name).write_bytes(b"# moved\n\n" + text)
    run = subprocess.run(
        [QOSGATE, "check", "..", "--baseline=../known.json"], cwd=tmp_path / "apps", capture_output=True, text=True
    )
    assert (run.returncode, run.stdout.strip().endswith("The baseline hides 6 findings.")) == (0, True)
    tree({"apps/api.yaml": workload("Deployment", container(), container("proxy"))})
    result = checked(qosgate, ".", "--baseline=known.json")
    assert (result["status"], {each["container"] for each in result["workloads"][0]["findings"]}) == (1, {"proxy"})
    assert "--write-baseline makes one" in qosgate("check", ".", "--baseline=apps/api.yaml").stderr


def test_a_baseline_is_written_only_over_a_baseline(tree, qosgate):
    texts = tree({"a.yaml": API, "b.yaml": API, "c.json": json.dumps(API)}).texts()
    for name in ("a.yaml", "c.json"):
        run = qosgate("check", "--write-baseline", name, "b.yaml")
        assert (run.returncode, "would be lost" in run.stderr, tree.texts()) == (2, True, texts)
    for _ in range(2):
        assert "1 workload: 1 with nothing new" in qosgate("check", "a.yaml", "--write-baseline=known.json").stdout


def test_ignored_and_excluded_files_are_passed_over_unless_named(tree, qosgate):
    names = ["a/out/x.yaml", "a/keep.gen.yaml", "a/x.gen.yaml", "vendor/b/x.yaml"]
    tree(dict.fromkeys(names, API) | {".gitignore": "out/\n*.gen.yaml\n", "a/.gitignore": "!keep.gen.yaml\n"})

    def files(*arguments):
        return [each["file"] for each in checked(qosgate, *arguments)["workloads"]]

    assert files(".") == ["a/keep.gen.yaml", "vendor/b/x.yaml"]
    assert files("a", "vendor/b/x.yaml", "--exclude=vendor") == ["a/keep.gen.yaml"]
    assert files("a/out") == files("a/out/x.yaml") == ["a/out/x.yaml"]


def test_hundreds_of_findings_are_summed_up_first(tree, qosgate):
    tree({"a.yaml": tuple(workload("Job", name=f"job-{number}") for number in range(60))})
    lines = qosgate("check", ".").stdout.splitlines()
    assert (lines[0], lines[3].split()) == ("If enforced, of 60 workloads: 60 changed.", ["changed", "removed", "60"])


def test_an_unreadable_file_holds_back_only_what_it_could_concern(tree, qosgate):
    broken = "kind: ResourceQuota\nmetadata: {namespace: shop}\n\tspec: {}"
    others = {
        "apps/pay.yaml": workload("Job", namespace="pay"),
        "junk/hpa.yaml": "kind: HorizontalPodAutoscaler\n\tnamespace: pay",
    }
    texts = tree({"apps/api.yaml": API, "infra/quota.yaml": broken, "junk/a.yaml": "a: [", **others}).texts()
    assert qosgate("fix", ".").returncode == 2
    assert [name for name, text in tree.texts().items() if text != texts[name]] == ["apps/pay.yaml"]


def test_files_that_must_not_change_are_left(tree, qosgate, tmp_path):
    sealed = API | {"sops": {"mac": "ENC[AES256_GCM,data:x]"}}
    tree(
        {
            "apps/sops.yaml": (workload("Job"), sealed),
            "apps/frozen.yaml": API,
            "elsewhere/a.yaml": API,
            "apps/twin.yaml": API,
        }
    )
    (tmp_path / "apps/frozen.yaml").chmod(0o444)
    (tmp_path / "apps/link.yaml").symlink_to("../elsewhere/a.yaml")
    (tmp_path / "twin").hardlink_to(tmp_path / "apps/twin.yaml")
    texts, run = tree.texts(), qosgate("fix", "apps")
    assert (run.returncode, tree.texts()) == (1, texts)
    assert [run.stderr.count(each) for each in ("SOPS", "read-only", "is a link to", "hard link")] == [2, 1, 1, 1]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-16-be", "\n"), ("utf-16-le", "\r\n"), ("utf-8", "\r")])
def test_a_file_keeps_its_byte_order_line_ends_and_acl(tree, qosgate, tmp_path, encoding, line_end):
    path, text = tmp_path / "a.yaml", yaml.safe_dump(json.loads(json.dumps(API)))
    path.write_bytes(f"\ufeff{text}".replace("\n", line_end).encode(encoding))
    subprocess.run(["setfacl", "-m", "u:12345:rw", path], check=True)
    acl = subprocess.check_output(["getfacl", "-p", path])
    assert qosgate("fix", ".").returncode == 0
    expected = "\ufeff" + qosgate("fix", "-", stdin=text).stdout.replace("\n", line_end)
    assert (path.read_bytes(), subprocess.check_output(["getfacl", "-p", path])) == (expected.encode(encoding), acl)


def test_after_ctrl_c_the_changed_files_are_named(tree, tmp_path, monkeypatch):
    def interrupted(draft, target):
        os.replace(draft, target)
        os.kill(os.getpid(), signal.SIGINT)

    texts, notes = tree({"a.yaml": API, "b.yaml": workload("Job")}).texts(), []
    monkeypatch.setattr(writer.Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fix(Selection([str(tmp_path)]), Inputs(note=notes.append))
    assert [name for name, text in tree.texts().items() if text != texts[name]] == ["a.yaml"]
    assert (notes[-2], sorted(os.listdir(tmp_path))) == (f"changed {tmp_path}/a.yaml", [".git", "a.yaml", "b.yaml"])


@pytest.mark.parametrize("command", ["fix -", "check -", "check - -ojson", "policy schema"])
def test_output_that_is_cut_short_is_a_failure(need, tmp_path, command):
    with (tmp_path / "out").open("wb") as output:
        run = subprocess.run(
            [QOSGATE, *command.split()],
            input=json.dumps(API).encode(),
            stdout=output,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert (run.returncode, run.stderr.endswith(b"Cannot write the output: File too large.\n")) == (2, True)


def test_odd_names_and_odd_files(tree, qosgate, tmp_path):
    tree({"a.json": json.dumps(pod(container("\U0001f600\\ud83d")))})
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / os.fsdecode(b"caf\xe9.yaml")).write_text(json.dumps(quota()) + json.dumps(API))
    result = checked(qosgate, ".")
    assert result["workloads"][0]["findings"][0]["container"] == "\U0001f600\\ud83d"
    assert (result["status"], places(result["unread"]), len(result["workloads"])) == (2, ["pipe.yaml:None"], 2)
    for output in ("text", "sarif"):
        run = qosgate("check", ".", "--exclude=pipe*", "-o", output, env=os.environ | {"PYTHONIOENCODING": "ascii"})
        assert (run.returncode, "failed" in run.stderr) == (1, False)


@pytest.mark.parametrize(
    "files",
    [
        {"a.yaml": custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", {"driver": {"coreLimit": "1200m"}})},
        {"a.yaml": {"controller": {"limits": {"cpu": 1}}}},
        {"a.yaml": {"resources": {"cpu": {"limit": 1}}}},
        {"a.yaml": {"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "a: b\n---\nlimits: {cpu: 1}\n"}}},
        {"a.yaml": pod(container(cpu="1"), metadata={"annotations": {"sidecar.istio.io/proxyCPULimit": "2"}})},
        {"a.yaml": MESHED},
        {"a.yaml": MESHED, "kustomization.yaml": {"resources": ["a.yaml"]}},
        {"c/Chart.yaml": CHART["shop/Chart.yaml"], "c/templates/a.yaml": MESHED},
        {"c/Chart.yaml": CHART["shop/Chart.yaml"], "c/values.yaml": {"off": {"resources": {"limits": {"cpu": 1}}}}},
    ],
)
def test_a_limit_in_any_usual_spelling_is_not_clean(tree, qosgate, files):
    tree(files)
    result = checked(qosgate, ".")
    assert (result["status"], len(result["unjudged"])) == (1, 1)


def test_what_kubectl_last_applied_is_no_sidecar(tree, qosgate):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(pod())}
    tree({"a.yaml": pod(metadata={"annotations": applied})})
    assert checked(qosgate, ".")["unjudged"] == []


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("  limits:\n    memory: {{ .Values.memory }}\n{{- if .Values.capped }}\n\n    cpu: 500m\n", [6]),
        ("  limits:\r\n\r\n    cpu: {{ .Values.cores }}\r\n  limits:\r\n    cpu: 1\r\n", [4, 6]),
        ("  resources: {limits: {memory: {{ .Values.memory }}, cpu: '2'}}\n", [2]),
        ("  limits:\n    memory: 1Gi\n  requests:\n    cpu: 1\n", []),
        ("  resources: {limits: {memory: {{ .Values.a }} }, requests: {memory: {{ .Values.a }}, cpu: 1}}\n", []),
    ],
)
def test_the_limits_in_templates_that_do_not_render_are_named(tree, qosgate, text, lines):
    tree({"c/Chart.yaml": CHART["shop/Chart.yaml"], "c/templates/a.yaml": '{{ fail "No." }}\n' + text})
    result = checked(qosgate, ".")
    named = [each["line"] for each in result["unjudged"] if each["kind"] == "helm-values"]
    assert (result["status"], named) == (1, lines)


def test_values_for_a_chart_that_does_not_render_are_named(tree, qosgate, programs):
    tree({"c/Chart.yaml": CHART["shop/Chart.yaml"], "prod.yaml": CHART["shop/values-prod.yaml"]})
    programs()
    assert places(checked(qosgate, ".", "--values=prod.yaml")["unjudged"]) == ["prod.yaml:2"]
