"""Helm against a real API server, with no kubelet."""

import re

import pytest

from testbed.control_plane import path_of
from tests.builders import ROOT

CONFIGMAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "qosgate", "name": "qosgate-policy"}}
EDIT = "# tuned by hand\nmode: warn\n"


@pytest.fixture(params=["helm", "helm@3"])
def upgrade(request, helm, own_plane):
    def upgrade(*options):
        return helm("upgrade", "--install", "--create-namespace", *options, version=request.param, plane=own_plane)

    upgrade().check_returncode()
    upgrade.version = request.param
    upgrade.force = ["--force-conflicts"] if request.param == "helm" else []
    yield upgrade
    helm("uninstall", version=request.param, plane=own_plane).check_returncode()


def stored(plane):
    return plane.get(path_of(CONFIGMAP, named=True))["data"]["policy.yaml"]


def test_every_option_is_accepted(upgrade, own_plane):
    options = "hostNetwork=true,port=10250,autoscaling.enabled=true,networkPolicy.enabled=true,policy.mode=enforce"
    run = upgrade(f"--set={options},grafanaDashboard.enabled=true,networkPolicy.apiServerCidrs={{127.0.0.0/8}}")
    assert (run.returncode, run.stderr, stored(own_plane)) == (0, "", "mode: enforce\n")
    assert own_plane.get("/apis/apps/v1/namespaces/qosgate/deployments/qosgate")["spec"]["replicas"] == 2


def test_a_hand_edit_stops_an_upgrade_until_it_is_dropped_on_purpose(upgrade, own_plane):
    own_plane.patch(CONFIGMAP, {"data": {"policy.yaml": EDIT}}).raise_for_status()
    for options in ([], ["--set=existingConfigMap=other"], ["--set=existingConfigMap=qosgate-policy"]):
        assert (upgrade(*options).returncode, stored(own_plane)) == (1, EDIT)
    [option] = re.findall(r"discardPolicyEdit=\S+", upgrade().stderr)
    assert (upgrade(f"--set={option}", *upgrade.force).returncode, stored(own_plane)) == (0, "mode: audit\n")


def test_an_edit_that_was_copied_into_the_values_stays(upgrade, own_plane):
    own_plane.patch(CONFIGMAP, {"data": {"policy.yaml": EDIT}}).raise_for_status()
    run = upgrade("--set=policy.mode=warn")
    assert (run.returncode, stored(own_plane)) == (0, EDIT), run.stderr
    assert "edited by hand" in upgrade("--set=policy.mode=enforce").stderr  # Its comment is not in the values.


def test_an_existing_configmap_is_never_written(upgrade, own_plane):
    mine = {**CONFIGMAP, "metadata": {"namespace": "qosgate", "name": "mine"}, "data": {"policy.yaml": EDIT}}
    own_plane.create(mine)
    upgrade("--set=existingConfigMap=mine,policy.mode=enforce").check_returncode()
    assert own_plane.get(path_of(mine, named=True))["data"] == mine["data"]
    own_plane.delete(mine)


def edit_selectors_as_a_provider_does(plane, has_opt_out):
    for kind in ("mutating", "validating"):
        path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/zz-qosgate"
        stored = plane.get(path)
        if has_opt_out and stored["metadata"].get("annotations", {}).get("admissions.enforcer/disabled") == "true":
            continue
        for hook in stored["webhooks"]:
            managed = {"key": "control-plane", "operator": "DoesNotExist"}
            hook["namespaceSelector"]["matchExpressions"] = [
                *hook["namespaceSelector"].get("matchExpressions", ()),
                managed,
            ]
        plane.http.put(path, json=stored, params={"fieldManager": "provider"}).raise_for_status()


@pytest.mark.parametrize("provider", ["AKS", "GKE Autopilot"])
def test_upgrade_and_rollback_where_the_provider_edits_selectors(upgrade, helm, own_plane, provider):
    flags = [] if provider == "AKS" else upgrade.force
    edit_selectors_as_a_provider_does(own_plane, provider == "AKS")
    run = upgrade("--set=policy.mode=warn", *flags)
    assert (run.returncode, stored(own_plane)) == (0, "mode: warn\n"), run.stderr
    edit_selectors_as_a_provider_does(own_plane, provider == "AKS")
    run = helm("rollback", *flags, version=upgrade.version, plane=own_plane)
    assert (run.returncode, stored(own_plane)) == (0, "mode: audit\n"), run.stderr


def test_the_notes_do_not_call_it_audit_while_an_override_enforces(upgrade):
    assert "is in audit mode" in upgrade().stdout
    notes = upgrade(f"--set-file=policyFile={ROOT}/examples/rollout.yaml").stdout
    assert ("is in audit mode" in notes, "(enforce)" in notes) == (False, True)
