"""check and fix on Kustomize trees, held to what the real Kustomize builds."""

import copy
import json
import os
import socket
from random import Random
from textwrap import indent

import pytest
import yaml

from qosgate.kube.quantity import parse_quantity
from tests.builders import ENFORCE, container, cpu_max, first, limit_range, patched, quota, resources, shown, workload
from tests.manifests.overlays import AT, random_tree

# In these two, a later patch replaces the list of volumes.
SEEDS = [18, 47, *range(100, 100 + int(os.environ.get("QOSGATE_TEST_TREES", 8)))]
API = workload("Deployment") | {"metadata": {"name": "api"}}
BASE = {"base/kustomization.yaml": {"resources": ["api.yaml"]}, "base/api.yaml": API}


def overlay(folder, patch=None, **more):
    patches = {"patches": [{"path": "patch.yaml", "target": {"kind": "Deployment"}}]} if patch else {}
    files = {f"{folder}/kustomization.yaml": {"resources": ["../base"], "namespace": folder, **patches, **more}}
    return files | ({f"{folder}/patch.yaml": patch} if patch else {})


def sized(cpu, memory=""):
    spec = {"containers": [{"name": "app", "resources": resources(cpu, memory)}]}
    return API | {"spec": {"template": {"spec": spec}}}


def pod_in(deployment):
    """As the API server has it when the webhook is called."""
    pod = copy.deepcopy(deployment["spec"]["template"])
    pod["metadata"]["namespace"] = deployment["metadata"].get("namespace", "default")
    for each in pod["spec"]["containers"]:
        each["resources"]["requests"] = each["resources"].get("limits", {}) | each["resources"].get("requests", {})
    return pod


def essence(pod):
    annotations = {key for key in pod["metadata"].get("annotations", {}) if key != "qosgate.io/changes"}
    return {
        "containers": [
            (
                each["name"],
                {
                    (section, key): parse_quantity(value)
                    for section, values in each["resources"].items()
                    for key, value in values.items()
                },
                sorted(map(json.dumps, (dict(sorted(entry.items())) for entry in each.get("env", ())))),
            )
            for each in pod["spec"]["containers"]
        ],
        "shown": shown(pod),
        "volumes": sorted(each["name"] for each in pod["spec"].get("volumes", ())),
        "annotations": annotations,
    }


def deployments(objects):
    return [each for each in objects if each["kind"] == "Deployment"]


@pytest.mark.parametrize("action", ["remove", "raise"])
@pytest.mark.parametrize("seed", SEEDS)
def test_each_overlay_builds_what_the_webhook_would_make_or_what_it_built(tree, qosgate, seed, action):
    files, folders = random_tree(Random(seed))
    policy = files["policy.txt"] = f"{ENFORCE}rules: {{cpuLimit: {{action: {action}}}}}"
    before = {folder: tree(files).build(folder) for folder in folders}
    run = qosgate("fix", ".", "--policy=policy.txt")
    assert run.returncode in (0, 1), run.stderr
    wanted, unfixed = {}, set()
    for folder, objects in before.items():
        after, quotas = tree.build(folder), [each for each in objects if each["kind"] == "ResourceQuota"]
        assert [each for each in after if each["kind"] != "Deployment"] == quotas
        for old, new in zip(deployments(objects), deployments(after), strict=True):
            pod, name = pod_in(old), old["metadata"]["name"].rpartition("-")[2]
            target = essence(patched(pod, policy, *quotas))
            wanted.setdefault(name, set()).add(target != essence(pod))
            assert new == old or essence(pod_in(new)) == target, (folder, run.stderr)
            assert new | {"spec": new["spec"] | {"template": None}} == old | {"spec": old["spec"] | {"template": None}}
            unfixed |= {name} if essence(pod_in(new)) != target else set()
    # There is a conflict where one build has to stay as it is while another of the same file has to change.
    assert [name for name in unfixed if wanted[name] == {True}] == [], run.stderr
    texts = tree.texts()
    assert ("Fixed 0 of" in qosgate("fix", ".", "--policy=policy.txt").stderr, tree.texts()) == (True, texts)


def test_an_overlays_own_limit_is_pinned_in_its_own_patch(tree, qosgate, tmp_path):
    tree(case="overlay-bigger-limit")
    [row] = json.loads(qosgate("check", ".", "-ojson").stdout)["workloads"]
    assert (row["file"], row["builtBy"]) == ("base/deploy.yaml", "prod")
    assert {(each["file"], each["line"]) for each in row["findings"]} == {("prod/size.yaml", 16)}
    assert qosgate("fix", ".").returncode == 0
    pods = [pod_in(tree.build(folder)[0]) for folder in ("base", "prod")]
    assert [shown(each) for each in pods] == [{"app": cpu_max(0.5)}, {"app": cpu_max(8)}]
    assert first(pods[1])["resources"] == resources("6", "256Mi/512Mi")
    assert qosgate("check", ".").returncode == 0


@pytest.mark.parametrize("named", [".", "base", "base/deploy.yaml"])
@pytest.mark.parametrize("is_repository", [True, False])
def test_a_limit_that_an_overlays_quota_demands_stays_however_little_is_named(
    tree, qosgate, tmp_path, named, is_repository
):
    texts = tree(overlay("dev"), "overlay-quota").texts()
    if not is_repository:
        (tmp_path / ".git").rmdir()
    run = qosgate("fix", named)
    assert (run.returncode, tree.texts(), "has to stay as it is" in run.stderr) == (1, texts, True)


def test_a_file_that_is_not_named_is_not_edited(tree, qosgate):
    texts = tree(case="overlay-bigger-limit").texts()
    run = qosgate("fix", "base")
    assert (tree.texts(), "prod/size.yaml, which is not among the inputs" in run.stderr) == (texts, True)
    assert qosgate("fix", "prod").returncode == 0
    assert (tree.texts()["base/deploy.yaml"], shown(pod_in(tree.build("prod")[0]))) == (
        texts["base/deploy.yaml"],
        {"app": cpu_max(8)},
    )


def test_an_edit_that_breaks_a_build_holds_back_no_other(tree, qosgate):
    web = workload("Deployment", name="web") | {"metadata": {"name": "web"}}
    test = [{"op": "test", "path": f"{AT}/containers/0/resources/limits/cpu", "value": "500m"}]
    patches = [{"patch": json.dumps(test), "target": {"name": "api"}}]
    tree(BASE | {"base/api.yaml": (API, web)} | overlay("prod", patches=patches))
    assert "would break the build of prod" in qosgate("fix", ".").stderr
    assert [bool(shown(pod_in(each))) for each in tree.build("prod")] == [False, True]


def test_kubectl_does_as_well_and_with_neither_nothing_is_edited(tree, qosgate, programs):
    texts = tree(case="overlay-bigger-limit").texts()
    programs()
    run = qosgate("fix", ".")
    assert (run.returncode, tree.texts(), "neither kustomize nor kubectl" in run.stderr) == (1, texts, True)
    assert "unjudged prod/size.yaml:16: the CPU limit of 8" in qosgate("check", ".").stdout
    programs("kubectl")
    assert (qosgate("fix", ".").returncode, tree.texts() != texts) == (0, True)


@pytest.mark.parametrize(
    "more",
    [
        {"resources": ["../base", "{url}/remote.yaml"]},
        {"configMapGenerator": [{"name": "a", "files": ["key={url}/remote"]}]},
        {"transformers": ["apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: a}\npath: {url}/remote\n"]},
    ],
)
def test_nothing_is_fetched_unasked(tree, qosgate, more):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://me:hunter2@127.0.0.1:{listener.getsockname()[1]}"
        texts = tree(
            BASE | overlay("dev") | overlay("prod", **json.loads(json.dumps(more).replace("{url}", url)))
        ).texts()
        run = qosgate("fix", ".")
        listener.settimeout(0)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert ("Pass --fetch" in run.stderr, "hunter2" in run.stderr, tree.texts()) == (True, False, texts)


def test_a_plugin_runs_only_when_asked(tree, qosgate, tmp_path):
    function = {"config.kubernetes.io/function": "exec: {path: ./run.sh}"}
    plugin = {"apiVersion": "example.com/v1", "kind": "Plugin", "metadata": {"name": "a", "annotations": function}}
    tree(BASE | overlay("prod", transformers=["plugin.yaml"]) | {"prod/plugin.yaml": plugin})
    tree({"prod/run.sh": f"#!/bin/sh\n: > {tmp_path}/ran\nexec /bin/cat\n"})
    (tmp_path / "prod/run.sh").chmod(0o755)
    assert ("would run a plugin" in qosgate("check", ".").stderr, (tmp_path / "ran").exists()) == (True, False)
    run = qosgate("check", ".", "--kustomize-option=--enable-alpha-plugins", "--kustomize-option=--enable-exec")
    assert (run.returncode, (tmp_path / "ran").exists()) == (1, True), run.stdout


def test_a_broken_overlay_holds_back_its_own_bases_only_and_shows_no_secret(tree, qosgate):
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {password: *hunter2}\n"
    tree(BASE | overlay("dev") | overlay("prod", resources=["../base", "secret.yaml"]) | {"prod/secret.yaml": secret})
    texts = tree({"other/kustomization.yaml": {"resources": ["a.yaml"]}, "other/a.yaml": workload("Job")}).texts()
    run = qosgate("fix", ".")
    assert (run.returncode, "hunter2" in run.stderr + qosgate("check", ".", "-osarif").stdout) == (2, False)
    assert [name for name, text in tree.texts().items() if text != texts[name]] == ["other/a.yaml"]


def test_a_quota_counts_for_a_neighbour_but_not_for_the_same_workload_elsewhere(tree, qosgate):
    tree(BASE | overlay("dev", namespace="shop") | overlay("prod", namespace="shop", resources=["../base", "q.yaml"]))
    tree(
        {
            "prod/q.yaml": quota("limits.cpu"),
            "job/kustomization.yaml": {"resources": ["a.yaml"]},
            "job/a.yaml": workload("Job"),
        }
    )
    rows = json.loads(qosgate("check", ".", "-ojson").stdout)["workloads"]
    assert {each["builtBy"]: each["findings"][0]["reason"] for each in rows} == {
        "dev": "removed",
        "prod": "quota",
        "job": "quota",
    }


def test_the_cluster_is_asked_about_the_overlays_namespace_and_its_default_class(tree, qosgate, own_plane):
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["usual"]}]}
    own_plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "prod"}})
    own_plane.create(quota("limits.cpu", namespace="prod", scopeSelector=scope))
    usual = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "usual"}}
    own_plane.create(usual | {"value": 1, "globalDefault": True})
    texts = tree(BASE | overlay("prod")).texts()
    run = qosgate("fix", ".", "--kubeconfig", own_plane.kubeconfig())
    assert ('ResourceQuota "budget"' in run.stderr, tree.texts()) == (True, texts)


@pytest.mark.parametrize(
    "patch",
    [
        quota("limits.cpu") | {"spec": {"hard": {"limits.cpu": "80"}}},
        [{"op": "replace", "path": "/spec/hard/limits.cpu", "value": "80"}],
    ],
    ids=["merge", "json"],
)
def test_unblock_loosens_a_quota_in_each_overlay_and_then_fixes(tree, qosgate, patch):
    budget = quota() | {"metadata": {"name": "budget"}, "spec": {"hard": {"limits.cpu": "10", "pods": "9"}}}
    patches = [{"path": "patch.yaml", "target": {"kind": "ResourceQuota"}}]
    tree(BASE | {"base/api.yaml": (API, budget)} | overlay("dev") | overlay("prod", patch, patches=patches))
    run = qosgate("fix", ".", "--unblock")
    assert run.returncode == 0, run.stderr
    for folder, cores in (("dev", "10"), ("prod", "80")):
        loosened, api = tree.build(folder)
        assert (loosened["spec"]["hard"], shown(pod_in(api))) == (
            {"requests.cpu": cores, "pods": "9"},
            {"app": cpu_max(0.5)},
        )


def test_unblock_writes_out_a_limit_ranges_defaults_so_that_no_pod_changes(tree, qosgate, plane, namespace, tmp_path):
    def defaulted():
        plane.kubectl("apply", "-f", str(tmp_path / "ranges.yaml")).check_returncode()
        return plane.get(f"/api/v1/namespaces/{namespace}/limitranges/ranges")["spec"]["limits"]

    tree(
        {
            "ranges.yaml": limit_range(namespace=namespace, max={"cpu": "2"}),
            "api.yaml": workload("Deployment", container(), namespace=namespace),
        }
    )
    [before] = defaulted()
    assert "edited  ranges.yaml:1: remove max.cpu" in qosgate("fix", ".", "--unblock").stderr
    assert defaulted() == [{key: value for key, value in before.items() if key != "max"}]


def test_unblock_names_the_file_of_a_quota_that_is_not_among_the_inputs(tree, qosgate):
    tree({"base/kustomization.yaml": {"resources": ["a.yaml"]}, "base/a.yaml": workload("Deployment", container())})
    tree({"prod/kustomization.yaml": {"resources": ["../base", "q.yaml"]}, "prod/q.yaml": quota("limits.cpu")})
    assert "belongs in prod/q.yaml, which is not among the inputs" in qosgate("fix", "base", "--unblock").stderr


@pytest.mark.parametrize("how", ["several inline", "transformer"])
def test_other_ways_to_patch_are_traced_and_fixed(tree, qosgate, how):
    texts = [yaml.safe_dump(API | {"spec": {"replicas": 2}}), yaml.safe_dump(sized("6/8"))]
    inline = "resources: [../base]\npatches:\n- patch: |-\n" + indent("---\n".join(texts), "    ")
    transformer = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": "p.yaml"}
    files = overlay("prod", transformers=["t.yaml"]) | {"prod/t.yaml": transformer, "prod/p.yaml": texts[1]}
    tree(BASE | ({"prod/kustomization.yaml": inline} if how == "several inline" else files))
    found = json.loads(qosgate("check", ".", "-ojson").stdout)["workloads"][0]["findings"][0]
    assert tree.texts()[found["file"]].splitlines()[found["line"] - 1].strip() == b"cpu: '8'"
    assert (qosgate("fix", ".").returncode, shown(pod_in(tree.build("prod")[0]))) == (0, {"app": cpu_max(8)})


def flux(**spec):
    return {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "spec": {"path": "./base", **spec}}


def argo(kind, spec):
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "spec": spec}


PATCHED = {"path": "base", "kustomize": {"patches": [{"patch": json.dumps(sized("/8"))}]}}
INFRA = {"infra/kustomization.yaml": {"resources": ["quota.yaml"]}, "infra/quota.yaml": quota("limits.cpu")}
UNRENDERED = {"c/Chart.yaml": "name: [", "c/templates/a.yaml": "kind: ResourceQuota\nnamespace: {{ .x }}"}


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"flux.yaml": flux(components=["../big"])}, "patches it on its way"),
        ({"argo.yaml": argo("Application", {"sources": [PATCHED]})}, "patches it on its way"),
        (
            {"argo.yaml": argo("ApplicationSet", {"template": {"spec": {"source": PATCHED | {"path": "{{x}}"}}}})},
            "on its way",
        ),
        (INFRA, "Pass -n"),
        (
            INFRA | {"flux.yaml": flux(targetNamespace="shop"), "base/api.yaml": workload("Job", namespace="a")},
            "where Flux",
        ),
        (UNRENDERED, "may hold a quota"),
    ],
)
def test_what_happens_outside_the_build_holds_a_workload_back(tree, qosgate, files, why):
    texts = tree(BASE | files).texts()
    assert (why in qosgate("fix", ".").stderr, tree.texts()) == (True, texts)


def test_an_absolute_path_would_get_past_the_trial_so_it_holds_the_base(tree, qosgate, tmp_path):
    texts = tree(BASE | overlay("dev") | overlay("prod", resources=[f"{tmp_path}/base/api.yaml"])).texts()
    assert ("absolute path" in qosgate("fix", ".").stderr, tree.texts()) == (True, texts)


def test_kustomizes_error_repeats_no_secret(tree, qosgate):
    tree(BASE | overlay("prod", secretGenerator=[{"name": "a", "literals": ["password: hunter2"]}]))
    run = qosgate("check", ".")
    assert (run.returncode, "hunter2" in run.stdout + run.stderr) == (2, False)


VALUES = {"resources": {"limits": {"cpu": 2}}}


@pytest.mark.parametrize(
    ("more", "file"),
    [
        ({"secretGenerator": [{"name": "a", "files": ["values.yaml"]}]}, "values.yaml"),
        (
            {
                "resources": ["https://example.invalid/a"],
                "configMapGenerator": [{"name": "a", "files": ["values.yaml"]}],
            },
            "values.yaml",
        ),
        ({"helmCharts": [{"name": "a", "valuesFile": "values.yaml"}]}, "values.yaml"),
        ({"helmCharts": [{"name": "a", "valuesInline": VALUES}]}, "kustomization.yaml"),
        ({"resources": ["job.yaml"]}, "job.yaml"),
    ],
)
def test_a_limit_that_no_build_judges_is_named_in_its_own_file(tree, qosgate, more, file):
    others = {"values.yaml": VALUES, "job.yaml": workload("Job", container(cpu="/${CPU}"))}
    tree({"kustomization.yaml": more} | {name: value for name, value in others.items() if name == file})
    run = qosgate("check", ".", "-ojson")
    limits = [each for each in json.loads(run.stdout)["unjudged"] if each["kind"] != "helm-release"]
    assert (run.returncode, [each["file"] for each in limits]) == (1, [file])
