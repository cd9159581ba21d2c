"""A label selector as kubectl's --selector takes it."""

import re

from qosgate.policy.schema import LabelSelector, Requirement

_TERM = re.compile(
    r"\s*(?P<not>!)?\s*(?P<key>[\w./-]+)\s*"
    r"(?:(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]+)\))?\s*(?:,(?!$)|$)"
)


def parse_selector(text: str) -> LabelSelector:
    requirements, position = [], 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None or (term["not"] and (term["sign"] or term["word"])):
            raise ValueError(f"{text!r} is not a label selector such as app=web,tier!=cache")
        if term["sign"] or term["word"]:
            values = [each.strip() for each in (term["values"] or term["value"]).split(",")]
            is_negated = term["sign"] == "!=" or term["word"] == "notin"
            requirements.append(Requirement(key=term["key"], operator="NotIn" if is_negated else "In", values=values))
        else:
            requirements.append(Requirement(key=term["key"], operator="DoesNotExist" if term["not"] else "Exists"))
        position = term.end()
    return LabelSelector.model_validate({"matchExpressions": requirements})
