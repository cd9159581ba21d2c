import json
import tomllib

import pytest
import yaml
from cloudcoil.models.cert_manager import v1 as cert_manager
from cloudcoil.models.prometheus_operator import v1 as prometheus_operator

from charts.values_schema import values_schema
from qosgate.policy.loading import load_policy
from tests.builders import ROOT

EXTRAS = "--set=serviceMonitor.enabled=true,prometheusRule.enabled=true,grafanaDashboard.enabled=true"
both_helms = pytest.mark.parametrize("version", ["helm", "helm@3"])


def rendered(run):
    assert run.returncode == 0, run.stderr
    return [each for each in yaml.safe_load_all(run.stdout) if each]


def only(objects, kind):
    [found] = [each for each in objects if each["kind"] == kind]
    return found


def test_the_values_schema_and_the_versions_are_current():
    assert json.loads((ROOT / "charts/qosgate/values.schema.json").read_text()) == values_schema(), "run: make schema"
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((ROOT / "charts/qosgate/Chart.yaml").read_text())["appVersion"] == version


@both_helms
@pytest.mark.parametrize("mistake", ["policy.mode=enforced", "policy.rules.cpuLimits.action=remove", "replica=3"])
def test_a_mistake_in_the_values_fails_at_once(helm, version, mistake):
    run = helm("template", f"--set={mistake}", version=version)
    assert (run.returncode, "values don't meet the specifications" in run.stderr) == (1, True)


@both_helms
@pytest.mark.parametrize("example", ["default", "strict", "multi-tenant", "rollout"])
def test_a_policy_survives_the_values(helm, version, example, tmp_path):
    text = (ROOT / f"examples/{example}.yaml").read_text()
    (tmp_path / "values.yaml").write_text("policy:\n" + "".join(f"  {line}\n" for line in text.splitlines()))
    stored = only(rendered(helm("template", "-f", tmp_path / "values.yaml", version=version)), "ConfigMap")
    assert load_policy(stored["data"]["policy.yaml"].encode()).hash == load_policy(text.encode()).hash
    as_file = helm("template", f"--set-file=policyFile={ROOT}/examples/{example}.yaml", version=version)
    assert only(rendered(as_file), "ConfigMap")["data"]["policy.yaml"] == text


@both_helms
def test_rendering_is_repeatable_and_holds_no_key(helm, version):
    once, again = helm("template", EXTRAS, version=version), helm("template", EXTRAS, version=version)
    assert once.stdout == again.stdout
    assert "data" not in only(rendered(once), "Secret")
    assert "caBundle:" not in once.stdout


@pytest.mark.parametrize(
    ("options", "excluded"),
    [
        ([], load_policy(b"").document.excluded_namespaces),
        (["--set-json=policy.excludedNamespaces=[]"], []),
        (["--set-literal=policyFile=excludedNamespaces: [a]"], ["a"]),
    ],
)
def test_the_selector_follows_the_policy(helm, options, excluded):
    hooks = [hook for each in rendered(helm("template", *options)) for hook in each.get("webhooks", [])]
    selectors = [hook["namespaceSelector"] for hook in hooks if hook["name"] != "policy.qosgate.io"]
    assert [each["matchExpressions"][0]["values"] for each in selectors] == [[*excluded, "qosgate"]] * 4
    assert {(hook["failurePolicy"], hook["timeoutSeconds"]) for hook in hooks} == {("Ignore", 3)}


@pytest.mark.parametrize(
    ("issuer", "count"), [([], 6), (["--set=tls.issuerRef.kind=ClusterIssuer,tls.issuerRef.name=a"], 3)]
)
def test_custom_resources_fit_their_published_schemas(helm, issuer, count):
    models = {"cert-manager.io/v1": cert_manager, "monitoring.coreos.com/v1": prometheus_operator}
    objects = rendered(helm("template", EXTRAS, "--set=tls.mode=certManager", *issuer))
    custom = [each for each in objects if each["apiVersion"] in models]
    for each in custom:
        getattr(models[each["apiVersion"]], each["kind"]).model_validate(each, extra="forbid")
    assert len(custom) == count
    serving = [each for each in custom if each["kind"] == "Certificate"][-1]
    [volume] = only(objects, "Deployment")["spec"]["template"]["spec"]["volumes"]
    assert volume["secret"]["secretName"] == serving["spec"]["secretName"]
    injected = only(objects, "MutatingWebhookConfiguration")["metadata"]["annotations"]
    assert injected["cert-manager.io/inject-ca-from"] == f"qosgate/{serving['metadata']['name']}"


def test_the_wheel_the_chart_the_image_and_the_changelog_have_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((ROOT / "charts/qosgate/Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
