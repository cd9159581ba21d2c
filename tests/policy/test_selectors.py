import pytest

from qosgate.policy.selectors import parse_selector, selects

LABELS = {"app": "web", "example.com/tier": "gold", "blank": ""}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("app=web", True),
        ("app == web , example.com/tier!=silver", True),
        ("app=web,example.com/tier=silver", False),
        ("other!=x", True),
        ("blank=", True),
        ("app in (api, web),!other", True),
        ("app notin (api,web)", False),
        ("!app", False),
        ("other", False),
    ],
)
def test_a_selector_reads_as_kubectls(text, expected):
    assert selects(parse_selector(text), LABELS) == expected


@pytest.mark.parametrize("text", ["=web", "app=web,", "app in web", "!app=web", "app: web", "app=a b"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not a label selector"):
        parse_selector(text)
