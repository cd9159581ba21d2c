"""Prints the chart's values.schema.json: the policy's own schema, and the shape of values.yaml around it."""

import json
from pathlib import Path
from typing import Any

import yaml

from qosgate.policy.json_schema import json_schema

_ALERTS = yaml.safe_load((Path(__file__).parent / "qosgate/files/alerts.yaml").read_text())
_FAILURE_POLICY = {"enum": ["Ignore", "Fail"]}
_PORT = {"type": "integer", "minimum": 1, "maximum": 65535}
_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
# What a default value does not say by itself.
_DECLARED: dict[str, dict[str, Any]] = {
    "policy": {"$ref": "#/definitions/Policy"},
    "image.tag": {"type": ["string", "integer"]},
    "image.pullPolicy": {"enum": ["Always", "IfNotPresent", "Never"]},
    "webhook.failurePolicy": _FAILURE_POLICY,
    "webhook.mutationFailurePolicy": _FAILURE_POLICY,
    "webhook.timeoutSeconds": {"type": "integer", "minimum": 1, "maximum": 30},
    "tls.mode": {"enum": ["selfManaged", "certManager", "existingSecret"]},
    "tls.overlapSeconds": {"type": "integer", "minimum": 1},
    "tls.caBundle": {"type": "string", "pattern": "^$|-----BEGIN CERTIFICATE-----"},
    "port": _PORT,
    "metricsPort": _PORT,
    "resources": {"type": "object"},
    "nodeSelector": _STRINGS,
    "podLabels": _STRINGS,
    "podAnnotations": _STRINGS,
    "autoscaling.cpuTarget": {"type": ["string", "number"]},
    "prometheusRule.disabled": {
        "type": "array",
        "items": {"enum": [rule["alert"] for group in _ALERTS["groups"] for rule in group["rules"]]},
    },
    "grafanaDashboard.labels": {"type": "object"},
}


def values_schema() -> dict[str, Any]:
    policy = json_schema()
    schema = _shape(yaml.safe_load((Path(__file__).parent / "qosgate/values.yaml").read_text()), "")
    schema["properties"]["global"] = {"type": "object"}  # Helm passes it to every subchart.
    dialect, definitions = policy.pop("$schema"), policy.pop("definitions")
    return {"$schema": dialect, **schema, "definitions": {"Policy": policy, **definitions}}


def _shape(default: Any, path: str) -> dict[str, Any]:
    if path in _DECLARED:
        return _DECLARED[path]
    if not isinstance(default, dict) or not default:
        return {"type": _TYPES[type(default)]}
    properties = {key: _shape(value, f"{path}.{key}".lstrip(".")) for key, value in default.items()}
    return {"type": "object", "additionalProperties": False, "properties": properties}


if __name__ == "__main__":
    print(json.dumps(values_schema(), indent=2))
