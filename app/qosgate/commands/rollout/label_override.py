"""The one command that makes the installed policy honour the label of a rollout."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from qosgate.client.api import Client, Collection
from qosgate.formats.yaml import dump, load_yaml
from qosgate.manifests.edit.splices import Splicer, spliced
from qosgate.output.terminal import command_line
from qosgate.patching.documents import Edit
from qosgate.policy.loading import CONFIGMAP_KEY
from qosgate.rollout.progress import MODE_LABEL

_HELM_FLAGS = {"context": "--kube-context=", "as": "--kube-as-user=", "as-group": "--kube-as-group="}


async def command_to_honour(client: Client, configmap: tuple[str, str], options: Sequence[str]) -> str:
    """It adds an override and changes nothing else, in the place where the policy is kept."""
    namespace, name = configmap
    stored = await client.call("get", Collection("v1", "configmaps", namespace, name))
    annotations, text = stored["metadata"].get("annotations", {}), stored["data"][CONFIGMAP_KEY]
    override = {
        "name": "label-enforce",
        "match": {"namespaceSelector": {"matchLabels": {MODE_LABEL: "enforce"}}},
        "mode": "enforce",
    }
    document: dict[str, Any] = next(filter(None, load_yaml(text)), {})
    wanted = {**document, "overrides": [*(document.get("overrides") or ()), override]}
    if "qosgate.io/rendered-sha256" not in annotations:
        patch = json.dumps({"data": {CONFIGMAP_KEY: _edited(text, wanted)}})
        return command_line(
            "kubectl", *options, "-n", namespace, "patch", "configmap", name, "--type=merge", "-p", patch
        )
    if annotations.get("qosgate.io/value") == "policyFile":
        value = f"policyFile={json.dumps(_edited(text, wanted))}"
    else:
        value = f"policy.overrides={json.dumps(wanted['overrides'])}"
    release = stored["metadata"]["labels"]["app.kubernetes.io/instance"]
    helm_options = [re.sub("^--(context|as|as-group)=", lambda found: _HELM_FLAGS[found[1]], each) for each in options]
    return command_line(
        "helm",
        *helm_options,
        "upgrade",
        release,
        "charts/qosgate",
        "-n",
        namespace,
        "--reuse-values",
        "--set-json",
        value,
    )


def _edited(text: str, wanted: dict[str, Any]) -> str:
    """With its comments, where the text can be added to."""
    overrides = wanted["overrides"]
    edit: Edit = (
        ("add", ("overrides", "-"), overrides[-1]) if len(overrides) > 1 else ("add", ("overrides",), overrides)
    )
    with contextlib.suppress(yaml.YAMLError, ValueError, LookupError):
        result = spliced(text, Splicer(text).splices(edit)) if load_yaml(text) else f"{text}\n{dump(wanted)}".lstrip()
        if load_yaml(result) == [wanted]:
            return result
    return dump(wanted)
