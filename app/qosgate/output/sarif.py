"""SARIF 2.1.0, for code scanning."""

import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from qosgate.formats.text import printable
from qosgate.manifests.results import CheckResult, location_of

_MOST_RESULTS = 25_000
_LEVELS = {"denied": "error", "changed": "warning", "warned": "warning", "kept": "note"}


def check_sarif(checked: CheckResult) -> dict[str, Any]:
    results = [
        _result(
            f"{finding.rule}/{finding.reason.code}",
            _LEVELS[finding.outcome],
            f"{each.workload}, if enforced: {finding.message}",
            *location_of(each.workload, finding),
        )
        for each in checked.previews
        for finding in each.findings
        if finding.outcome in _LEVELS
    ]
    results += [_result("input/unjudged", "warning", each.message, each.file, each.line) for each in checked.unjudged]
    results += [_result("input/unread", "error", each.message, each.file, each.line) for each in checked.unread]
    if len(results) > _MOST_RESULTS:
        results.sort(key=lambda each: ("error", "warning", "note").index(each["level"]))
        rest, results = results[_MOST_RESULTS - 1 :], results[: _MOST_RESULTS - 1]
        message = f"{len(rest):,} more results are left out, since GitHub takes no more. Use a baseline, or -o json."
        results.append(rest[0] | {"ruleId": "output/cut", "level": "warning", "message": {"text": message}})
    rules = [
        {"id": rule, "shortDescription": {"text": rule.replace("/", ": ")}}
        for rule in sorted({result["ruleId"] for result in results})
    ]
    run = {
        "tool": {"driver": {"name": "qosgate", "version": version("qosgate"), "rules": rules}},
        # An unread input is a result. GitHub would reject the whole file if the run were called a failure.
        "invocations": [{"executionSuccessful": True}],
        "results": results,
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(rule: str, level: str, message: str, file: str, line: int | None) -> dict[str, Any]:
    path = Path(file)
    location = {
        "artifactLocation": {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))},
        "region": {"startLine": line or 1},
    }
    # In a message, square brackets would make a link and braces a placeholder.
    text = re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", printable(message)))
    return {"ruleId": rule, "level": level, "message": {"text": text}, "locations": [{"physicalLocation": location}]}
