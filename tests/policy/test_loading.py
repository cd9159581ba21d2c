import json
from contextlib import suppress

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
def test_saved_another_way(content):
    assert load_policy(content).hash == load_policy(SAMPLE.encode()).hash


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mode: enforced", "line 1: mode: must be 'audit', 'warn' or 'enforce', not 'enforced'"),
        ("rules:\n  cpuLimits:\n", "line 2: rules.cpuLimits: unknown key; did you mean cpuLimit?"),
        ("rules:\n  cpu_limit: {}\n", "line 2: rules.cpu_limit: unknown key; did you mean cpuLimit?"),
        ("mode: warn\n\nmode: audit", "line 3: the key 'mode' is given twice"),
        ("version: 2", "line 1: version: must be 1"),
        ("- a", "the policy: must be a mapping"),
        ("mode: warn\n---\nmode: audit", "line 3: a policy is one YAML document"),
        ("rules:\n\tqos: {}", "line 2: a tab is used"),
        ("excludedNamespaces: [kube-*]", "use an exemption"),
        ("excludedNamespaces: kube-system", "must be a list"),
        ("rules: {requests: {defaults: {cpu: 1K}}}", "'1K' is not a quantity"),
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
            "line 4: overrides[0].rules.memoryLimit.missing: fromRequest would turn",
        ),
        (
            "overrides:\n- rules:\n    qos: {alowed: null}",
            "line 3: overrides[0].rules.qos.alowed: unknown key; did you",
        ),
        ("overrides:\n- match: {images: [x]}", "overrides[0].match.images: unknown key"),
        ("overrides:\n- match: {podSelector: {matchLabels: {a: true}}}", "put it in quotes"),
        ("overrides:\n- match: {podSelector: {matchExpressions: [{key: a, operator: In}]}}", "In needs values"),
        ("overrides: [{name: a}, {name: a}]", "used twice"),
        ("exemptions:\n- rules: [qos]\n  match:\n    namespaces:\n    # - a", "namespaces is empty, which would match"),
        ("overrides:\n- mode: enforce\n  match:", "match is empty"),
        ("overrides:\n- match: {podSelector: {matchLabels: }}", "matchLabels is empty"),
        ("exemptions:\n- name: a", "line 2: exemptions[0].rules: must be given"),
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


KEYS = sorted({key for part in (json_schema(), *json_schema()["definitions"].values()) for key in part["properties"]})
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["warn", "1", "64Mi", "qos", "[", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
)


@given(DOCUMENTS | DOCUMENTS.map(lambda rules: {"overrides": [{"rules": rules}]}))
def test_whatever_loads_also_fits_the_json_schema(document):
    with suppress(PolicyError):
        load_policy(json.dumps(document).encode())
        jsonschema.validate(document, json_schema())


@given(
    st.sampled_from(EXAMPLES), st.integers(0, 700), st.binary(max_size=4) | st.sampled_from([b"<<: ", b"&a ", b"*a"])
)
def test_a_damaged_policy_loads_or_is_refused_with_a_line(path, position, junk):
    content = path.read_bytes()
    try:
        lines = [load_policy(content[:position] + junk + content[position + 1 :]).document.version]
    except PolicyError as error:
        lines = [mistake.line for mistake in error.mistakes]
    assert min(lines) >= 1
