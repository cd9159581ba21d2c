import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qosgate.kube.quantity import Quantity, parse_quantity
from tests.builders import ORACLE

RECORDED = [json.loads(line) for line in (ORACLE / "quantities.jsonl").read_text().splitlines()]
# The server has no suffix above E, and prints 1000E without one.
SERVER_QUIRKS = {"1000E"}


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: ascii(case["text"]))
def test_agrees_with_the_api_server(case):
    text = case["text"]
    if case.get("stage") == "parse":
        with pytest.raises(ValueError, match="not a quantity"):
            parse_quantity(text)
    elif case.get("stage") == "validation":
        assert parse_quantity(text) < 0
    else:
        assert (parse_quantity(text) == parse_quantity(case["canonical"])) == (text not in SERVER_QUIRKS)


@pytest.mark.parametrize(
    ("written", "thousandths"),
    [
        ("250m", 250),
        (0.5, 500),
        (2, 2000),
        ("1n", 1),
        ("0.1Gi", 107_374_182_400),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("1000E", 10**24),
        ("9e999999999", 10**60),
        ("9e-999999999", 1),
        ("1e4294967296", 1000),
        pytest.param("0" * 100_000 + "1", 1000, id="leading zeros"),
        pytest.param("1." + "0" * 100_000 + "1", 1001, id="long fraction"),
    ],
)
def test_a_quantity_is_read_in_thousandths(written, thousandths):
    assert parse_quantity(written) == thousandths


@pytest.mark.parametrize("written", [True, None, [], float("nan"), float("inf")])
def test_other_json_is_refused(written):
    with pytest.raises(ValueError, match="quantity"):
        parse_quantity(written)


def test_spelling_is_kept():
    assert f"{parse_quantity('1024Mi')} {Quantity(1500)} {Quantity(2000)}" == "1024Mi 1500m 2"


@pytest.mark.parametrize(
    ("written", "spelled"),
    [("2048Mi", "2Gi"), ("1.5Gi", "1536Mi"), ("1Ki", "1024"), ("0Gi", "0"), ("-1Mi", "-1048576"), ("0.001", "1m")],
)
def test_a_computed_value_is_spelled_in_its_largest_whole_unit(written, spelled):
    assert Quantity(int(parse_quantity(written))).text == spelled


QUANTITY_ALPHABET = "0123456789.+- eEinumkKMGTP"
WELL_FORMED = r"[+-]?[0-9]{1,12}(\.[0-9]{0,12})?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?"


@given(st.from_regex(WELL_FORMED, fullmatch=True))
def test_a_quantity_reads_back_the_same_as_written_and_as_we_spell_it(text):
    quantity = parse_quantity(text)
    assert parse_quantity(quantity.text) == quantity == parse_quantity(Quantity(int(quantity)).text)


@given(
    st.from_regex(WELL_FORMED, fullmatch=True), st.integers(0, 30), st.characters(exclude_characters=QUANTITY_ALPHABET)
)
def test_any_other_character_is_refused(text, position, stray):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text[:position] + stray + text[position:])
