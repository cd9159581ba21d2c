"""Resource quantities, read as the API server reads them."""

import re
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context
from typing import Self

from qosgate.memo import Memo

UNIT = 1000

_SYNTAX = re.compile(
    r"(?P<sign>[+-]?)(?P<whole>[0-9]*+)(?:\.(?P<fraction>[0-9]*+))?"
    r"(?:(?P<binary>[KMGTPE])i|[eE](?P<exponent_sign>[+-]?)0*(?P<exponent>[0-9]{1,19})|(?P<decimal>[numkMGTPE]))?"
)
_MILLI = re.compile(r"([0-9]{1,18})m")
_DECIMAL_EXPONENTS = {"n": -9, "u": -6, "m": -3, None: 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_MI, _GI = UNIT << 20, UNIT << 30
_LARGEST_BINARY = (2**63 - 1) * UNIT
# Far beyond any machine, so that `9e999999999` costs nothing and still exceeds every bound.
_LARGEST = 10**60
_ARITHMETIC = Context(prec=150, rounding=ROUND_UP, Emax=MAX_EMAX, Emin=MIN_EMIN)
_SHOWN_CHARACTERS = 40


class Quantity(int):
    """A number of thousandths (millicores, millibytes) that remembers how it was spelled."""

    text: str

    def __new__(cls, thousandths: int, text: str | None = None) -> Self:
        quantity = super().__new__(cls, thousandths)
        quantity.text = text or spell(thousandths)
        return quantity

    def __str__(self) -> str:
        return self.text if len(self.text) <= _SHOWN_CHARACTERS else f"{self.text[:_SHOWN_CHARACTERS]}..."

    def __repr__(self) -> str:
        return f"Quantity({self})"


def parse_quantity(written: object) -> Quantity:
    """Read a JSON string or number, rounding away from zero to a thousandth."""
    if type(written) is str:
        return _PARSED[written]
    if type(written) in (int, float):
        return _PARSED[repr(written)]
    raise ValueError("expected a quantity such as 250m or 64Mi")


def decode_quantity(_: type, written: object) -> Quantity:
    """msgspec's hook, which runs some twenty times a review."""
    return _PARSED[written] if type(written) is str else parse_quantity(written)


def divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def spell(thousandths: int) -> str:
    if thousandths % UNIT:
        return f"{thousandths:d}m"
    if thousandths % _MI or not 0 < thousandths < _LARGEST_BINARY:
        return str(thousandths // UNIT)
    return f"{thousandths // _MI}Mi" if thousandths % _GI else f"{thousandths // _GI}Gi"


def _parse(written: str) -> Quantity:
    text = written.strip(" ")
    if plain := _MILLI.fullmatch(text):
        return Quantity(int(plain[1]), text)  # The usual spelling needs no decimal arithmetic.
    parts = _SYNTAX.fullmatch(text)
    if not text or parts is None:
        raise ValueError(f"{written[:_SHOWN_CHARACTERS]!r} is not a quantity such as 250m, 0.5, 64Mi or 1G")
    if parts["exponent"]:
        # The server keeps the exponent in 32 bits, so to it `1e4294967296` is 1.
        exponent = (int(parts["exponent_sign"] + parts["exponent"]) + 2**31) % 2**32 - 2**31
    else:
        exponent = _DECIMAL_EXPONENTS[parts["decimal"]]
    number = _ARITHMETIC.create_decimal(f"0{parts['whole']}.{parts['fraction'] or 0}e{exponent + 3}")
    if parts["binary"]:
        factor = 1024 ** ("KMGTPE".index(parts["binary"]) + 1)
        number = _ARITHMETIC.min(_ARITHMETIC.multiply(number, factor), _LARGEST_BINARY)
    thousandths = int(_ARITHMETIC.to_integral_value(_ARITHMETIC.min(number, _LARGEST)))
    return Quantity(-thousandths if parts["sign"] == "-" else thousandths, text)


_PARSED = Memo(_parse)
