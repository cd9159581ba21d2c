import json
import re
from random import Random

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from qosgate.policy.json_schema import json_schema
from qosgate.policy.loading import PolicyError, load_policy
from tests.builders import ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.yaml"))
SAMPLE = "mode: enforce\nrules:\n  requests:\n    defaults: {cpu: 50m}\n"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_load_and_fit_the_json_schema(path):
    assert load_policy(path.read_bytes()).document.version == 1
    jsonschema.validate(yaml.safe_load(path.read_text()), json_schema())


@pytest.mark.parametrize("text", [b"", b"# nothing\n", b"---\n", b"rules:\n", b"mode: ~\nrules: {cpuLimit: }"])
def test_an_empty_policy_is_the_default_example(text):
    assert load_policy(text).hash == load_policy((ROOT / "examples/default.yaml").read_bytes()).hash


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        f"---\n{SAMPLE}---\n".encode(),
        json.dumps(yaml.safe_load(SAMPLE), indent="\t").encode(),
    ],
)
def test_a_policy_saved_another_way_is_the_same_policy(content):
    assert load_policy(content).hash == load_policy(SAMPLE.encode()).hash


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mode: enforced", "line 1: mode must be 'audit', 'warn' or 'enforce', not 'enforced'"),
        ("rules:\n  cpuLimits:\n", "line 2: rules.cpuLimits is not a known key. Did you mean cpuLimit?"),
        ("rules:\n  cpu_limit: {}\n", "line 2: rules.cpu_limit is not a known key. Did you mean cpuLimit?"),
        ("mode: warn\n\nmode: audit", "line 3: The key 'mode' is given twice"),
        ("---\n---\n\nmode: x", "line 4: mode must be"),
        ("rules: &r\n  qos: {action: x}\noverrides: [{rules: *r}]", "line 2: rules.qos.action must be"),
        ("version: 2", "line 1: version must be 1"),
        ("- a", "The policy must be a mapping"),
        ("mode: warn\n---\nmode: audit", "line 3: A policy is one YAML document"),
        ("rules:\n\tqos: {}", "line 2: This line is indented with a tab"),
        ("excludedNamespaces: [kube-*]", "use an exemption"),
        ("excludedNamespaces: kube-system", "must be a list"),
        ("rules: {requests: {defaults: {cpu: 1K}}}", "64Mi or 1G, not '1K'"),
        ("rules: {requests: {defaults: {cpu: 512Mi}}}", "has a memory unit"),
        ("rules: {requests: {defaults: {cpu: 010}}}", "octal"),
        ("rules: {requests: {defaults: {cpu: m}}}", "above zero"),
        ("rules: {requests: {defaults: {memory: 400m}}}", "only 0.4 bytes"),
        ("rules: {bounds: {cpu: {maxRatio: 0.5}}}", "at least 1"),
        ("rules: {cpuLimit: {owners: [postgresql.cnpg.io/Cluster]}}", "Kind.group"),
        ("rules: {qos: {allowed: []}}", "must not be empty"),
        ("rules: {qos: {allowed: [Guaranteed]}, cpuLimit: {action: forbid}}", "only Guaranteed"),
        ("rules: {qos: {allowed: [Guaranteed]}, cpuLimit: {guaranteed: remove}}", "Burstable is not allowed"),
        ("rules: {requests: {defaults: {cpu: 1}}, bounds: {cpu: {maxRequest: 500m}}}", "above bounds.cpu.maxRequest"),
        ("rules: {requests: {defaults: {cpu: 1}}, bounds: {cpu: {minRequest: 2}}}", "below bounds.cpu.minRequest"),
        ("rules: {bounds: {cpu: {minRequest: 2, maxLimit: 1}}}", "maxLimit 1 is below minRequest 2"),
        (
            "rules: {requests: {defaults: {memory: 64Mi}}}\n"
            "overrides:\n- rules:\n    memoryLimit: {missing: fromRequest}",
            "line 4: overrides[0].rules.memoryLimit.missing contradicts another setting: fromRequest would turn",
        ),
        (
            "overrides:\n- rules:\n    qos: {alowed: null}",
            "line 3: overrides[0].rules.qos.alowed is not a known key. Did you",
        ),
        ("overrides:\n- match: {images: [x]}", "overrides[0].match.images is not a known key"),
        ("overrides:\n- match: {podSelector: {matchLabels: {a: true}}}", "put it in quotes"),
        ("overrides:\n- match: {podSelector: {matchExpressions: [{key: a, operator: In}]}}", "In, which needs values"),
        ("overrides: [{name: a}, {name: a}]", "used twice"),
        (
            "exemptions:\n- rules: [qos]\n  match:\n    namespaces:\n    # - a",
            "has an empty namespaces, which would match",
        ),
        ("overrides:\n- mode: enforce\n  match:", "has an empty match"),
        ("overrides:\n- match: {podSelector: {matchLabels: }}", "has an empty matchLabels"),
        ("exemptions:\n- name: a", "line 2: exemptions[0].rules must be given"),
        ("exemptions:\n- {rules: [qos], match: {containers: [a]}}", "whole pod"),
        ("exemptions:\n- {rules: [qos], expires: 01/03/2027}", "a date such as 2027-03-01"),
        ("exemptions:\n- {rules: [qos], expires: 2027-02-30}", "out of range"),
        pytest.param("[" * 200, "nested more than 100 deep", id="deep"),
        pytest.param("- " * 200_000, "nested more than 100 deep", id="very deep"),
        pytest.param("#" * 2_000_000, "larger than 1 MiB", id="large"),
    ],
)
def test_a_mistake_is_named(text, expected):
    with pytest.raises(PolicyError) as refusal:
        load_policy(text.encode())
    assert expected in str(refusal.value)


def test_all_mistakes_are_listed_at_once():
    with pytest.raises(PolicyError) as refusal:
        load_policy(b"mode: x\nrules:\n  qos: {action: y}\nz: 1")
    assert [mistake.line for mistake in refusal.value.mistakes] == [1, 3, 4]


SCHEMA = json_schema()
TEXTS = ["a", "team-*", "A.b", "100Mi", "2", "2027-03-01"]
JUNK = [None, True, 0, 2, 1.5, "warn", "", "[", [], {}, ["a"]]


def random_value(random, schema):
    """Mostly what the schema asks for, so that many documents load. Now and then junk, to try where the two differ."""
    if random.random() < 0.03:
        return random.choice(JUNK)
    schema = SCHEMA["definitions"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if "enum" in schema:
        return random.choice(schema["enum"])
    if "properties" in schema:
        keys = [key for key in schema["properties"] if key in schema.get("required", ()) or random.random() < 0.4]
        return {key: random_value(random, schema["properties"][key]) for key in keys}
    if "items" in schema:
        return [random_value(random, schema["items"]) for _ in range(random.randint(1, 2))]
    if "string" in schema["type"]:
        return random.choice([each for each in TEXTS if re.search(schema.get("pattern", ""), each)])
    return {"boolean": random.random() < 0.5, "integer": random.randint(0, 3), "object": {"a": "b"}}[schema["type"][0]]


def test_whatever_loads_also_fits_the_json_schema():
    random, validator, loaded = Random(4), jsonschema.Draft7Validator(SCHEMA), []
    for _ in range(1000):
        document = random_value(random, SCHEMA)
        try:
            load_policy(json.dumps(document).encode())
        except PolicyError:
            continue
        if document and document.get("version") is True:
            continue  # Python takes that for 1, and a stored policy has to go on loading.
        validator.validate(document)
        loaded.append(document)
    keys = {key for part in (SCHEMA, *SCHEMA["definitions"].values()) for key in part["properties"]}
    assert {key for key in keys if f'"{key}": ' not in json.dumps(loaded)} == set()
    assert 300 < len(loaded) < 900


@given(
    st.sampled_from(EXAMPLES), st.integers(0, 700), st.binary(max_size=4) | st.sampled_from([b"<<: ", b"&a ", b"*a"])
)
def test_a_damaged_policy_loads_or_is_refused_with_a_line(path, position, junk):
    content = path.read_bytes()
    damaged = content[:position] + junk + content[position + 1 :]
    try:
        policy = load_policy(damaged)
    except PolicyError as error:
        lines = [mistake.line for mistake in error.mistakes]
    else:
        assert load_policy(json.dumps(policy.document.spelled_out()).encode()).hash == policy.hash
        return
    assert 1 <= min(lines) <= max(lines) <= len(damaged.splitlines()) + 1
