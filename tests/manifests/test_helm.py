"""What Helm's users are told, and `fix` as a post-renderer."""

import os
import subprocess

import pytest

from qosgate.manifests.read.causes import NO_POD
from qosgate.manifests.read.limits import Unjudged
from qosgate.manifests.results import CheckResult
from qosgate.output.sarif import check_sarif
from testbed.webhook import QOSGATE
from tests.builders import ROOT, cpu_limits, cpu_max, limit_range, shown
from tests.manifests.test_repositories import CHART, checked


def release(values, name="orders"):
    spec = {"values": values}
    return {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize(
    ("manifest", "kind"),
    [
        (release({"java": {"cpuRequests": "250m", "cpuLimits": "1500m"}}), "helm-values"),
        (release({"resourceLimitCpu": 2}), "helm-values"),
        (release({"primary": {"resourcesPreset": "small"}}), "helm-values"),
        (release({"primary": {"resourcesPreset": "none"}}), "helm-release"),
        (release({"size": "large"}), "helm-release"),
        (
            release({})
            | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "spec": {"source": {"chart": "a"}}},
            "helm-release",
        ),
    ],
)
def test_no_release_reads_as_clean(tree, qosgate, manifest, kind, is_built):
    tree({"release.yaml": manifest} | ({"kustomization.yaml": {"resources": ["release.yaml"]}} if is_built else {}))
    result = checked(qosgate, ".")
    assert (result["status"], [(each["file"], each["kind"]) for each in result["unjudged"]]) == (
        1,
        [("release.yaml", kind)],
    )
    qosgate("check", ".", "--write-baseline=.accepted")
    assert qosgate("check", ".", "--baseline=.accepted").returncode == 0


@pytest.mark.parametrize(
    "files",
    [
        {"helmfile.yaml": {"releases": [{"name": "a", "chart": "b/c"}]}},
        {"fleet.yaml": {"helm": {"chart": "a"}}},
        {"kustomization.yaml": {"helmCharts": [{"name": "a"}]}},
        {"a/Chart.yaml": CHART["shop/Chart.yaml"], "a/templates/a.yaml": "{{ fail }}"},
    ],
)
def test_nor_does_a_chart_that_was_not_rendered(tree, qosgate, files):
    tree(files)
    assert [each["kind"] for each in checked(qosgate, ".")["unjudged"]] == ["helm-release"]


@pytest.mark.parametrize("command", ["check", "fix"])
def test_a_thousand_are_counted_by_kind_first_and_never_edited(tree, qosgate, command):
    limited = [release({"resources": {"limits": {"cpu": 1}}}, f"a-{number}") for number in range(1000)]
    tree({"releases.yaml": (*limited, release({}))})
    before, run = tree.texts(), qosgate(command, ".")
    lines = (run.stdout + run.stderr.replace("qosgate: ", "")).splitlines()
    assert (lines[0], len(lines) < 20, tree.texts()) == ("Not judged:", True, before)
    assert lines[1].startswith("  1,000 in Helm values. Leave these to the webhook.")
    assert lines[2].startswith("      1 Helm releases")


@pytest.mark.parametrize("helm", ["helm@3", "helm"])
def test_the_post_renderer_of_the_docs_installs_a_pinned_pod_and_heeds_the_cluster(
    tree, need, own_plane, tmp_path, helm
):
    plane, namespace = own_plane, helm.replace("@", "-")  # With no webhook.
    plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})

    def install(name):
        path = os.pathsep.join([str(need(helm).parent), str(QOSGATE.parent), os.defpath])
        environment = {"PATH": path, "HOME": str(tmp_path / name), "KUBECONFIG": str(plane.kubeconfig())}
        lines = script if helm == "helm" else script.partition("\n")[2]
        lines = lines.replace("./chart", str(tmp_path / "shop")).replace("-n shop", f"-n {namespace}")
        lines = lines.replace("--namespace=shop", f"--namespace={namespace}").replace("orders", name)
        done = subprocess.run(["bash", "-ec", lines], cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return plane.get(f"/api/v1/namespaces/{namespace}/pods/{name}")

    script = (ROOT / "docs/fix.md").read_text().partition("## Helm")[2].partition("```sh\n")[2].partition("```")[0]
    tree(
        CHART
        | {
            "shop/templates/pod.yaml": CHART["shop/templates/pod.yaml"].replace(
                "{name: a}", "\n  name: {{ .Release.Name }}"
            )
        }
    )
    freed = install("freed")
    assert (cpu_limits(freed), shown(freed)) == ({}, {"app": cpu_max(0.7)})
    plane.create(limit_range(namespace=namespace, default={"cpu": "100m"}))
    assert cpu_limits(install("kept")) == {"app": "700m"}


def test_an_older_helm_is_told_which_version_it_takes(tree, qosgate, tmp_path):
    tree(CHART | {"shop/values.schema.json": "{}"})
    (tmp_path / ".bin").mkdir()
    (tmp_path / ".bin/helm").write_text("#!/bin/sh\necho 'Error: unknown flag: --skip-schema-validation' >&2; exit 1\n")
    (tmp_path / ".bin/helm").chmod(0o755)
    assert "takes Helm 3.16 or later" in qosgate("check", ".", env={"PATH": str(tmp_path / ".bin")}).stderr


def test_sarif_stays_within_githubs_cap_and_says_so():
    many = [Unjudged("a.yaml", number, "", "it is not judged", NO_POD.kind) for number in range(1, 25_010)]
    results = check_sarif(CheckResult([], [], unjudged=many))["runs"][0]["results"]
    assert (len(results), results[-1]["message"]["text"].startswith("10 more results")) == (25_000, True)


@pytest.mark.parametrize("arguments", [("check", "--baseline"), ("fix", "--sizes")])
def test_a_huge_baseline_or_report_gets_the_stated_limit(tree, qosgate, tmp_path, arguments):
    tree({"a.yaml": release({})})
    with (tmp_path / ".huge").open("wb") as file:
        file.truncate(1 << 36)
    run = qosgate(*arguments, ".huge", ".")
    assert (run.returncode, "larger than 128 MiB" in run.stderr) == (2, True)
