"""The policy's JSON Schema, for editors and for the chart's values."""

from typing import Any

from qosgate.policy.schema import PolicyDocument


def json_schema() -> dict[str, Any]:
    """Draft 7, which every Helm reads."""
    schema = PolicyDocument.model_json_schema(ref_template="#/definitions/{model}")
    definitions = schema.pop("$defs")
    definitions["Override"]["properties"]["rules"] = {"$ref": "#/definitions/Rules"}
    for section in (schema, *definitions.values()):
        section["type"] = ["object", "null"]
        for key, field in section["properties"].items():
            if key not in section.get("required", ()):
                section["properties"][key] = _nullable(field)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema, "definitions": definitions}


def _nullable(field: dict[str, Any]) -> dict[str, Any]:
    """Allow null without `anyOf`, under which validators report every branch instead of the mistake."""
    field = {**field, **field.get("anyOf", [{}])[0]}
    for noise in ("anyOf", "title"):
        field.pop(noise, None)
    if "$ref" in field:
        return {"$ref": field["$ref"]}
    if "const" in field:
        field["enum"] = [field.pop("const")]
    if "enum" in field:
        field["enum"] = [*field["enum"], None]
    types = field["type"]
    return {**field, "type": [*([types] if isinstance(types, str) else types), "null"]}
