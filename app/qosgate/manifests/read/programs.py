"""Runs Kustomize or Helm, with no way to a network, a cluster or a plugin unless the user asks for one."""

import os
import re
import subprocess
from collections.abc import Sequence

_SECONDS = 120
_CAUSE_CHARACTERS = 240
_NO_PROXY_LISTENS = "http://127.0.0.1:0"
_OFFLINE = {
    **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], _NO_PROXY_LISTENS),
    **dict.fromkeys(["NO_PROXY", "no_proxy"], ""),
    "GIT_ALLOW_PROTOCOL": "none",
}
_SEALED = {"KUBECONFIG": os.devnull, "HELM_PLUGINS": os.path.join(os.devnull, "none"), "KUBERC": "off"}
# Both are Go programs that end within moments, and collecting garbage meanwhile would more than double their CPU.
_GO = {"GOGC": "off", "GOMEMLIMIT": "512MiB"}
# Their errors quote the input, which may be a Secret. A file's name, with no other sign in it, is safe to show.
_QUOTED_INPUT = re.compile(
    r"""`.*`|[{\[].*[}\]]|(?<=anchor )'[^']*'|"(?![\w./-]+\.(?:ya?ml|json|tpl)")[^"]*\"""", re.DOTALL
)
_OUTER_CAUSES = re.compile(r".*(?:accumulating resources from |Error: |error: )", re.DOTALL)


class ProgramError(Exception):
    """Why it gave no output, as part of a sentence."""


def output_of(command: Sequence[str], *, may_fetch: bool = False) -> str:
    environment = _GO | os.environ | _SEALED | ({} if may_fetch else _OFFLINE)
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=environment, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise ProgramError(f"it did not end within {_SECONDS} s") from None
    except OSError as error:
        raise ProgramError(error.strerror) from None
    if done.returncode:
        cause = _OUTER_CAUSES.sub("", _QUOTED_INPUT.sub("...", done.stderr.decode(errors="replace")))
        cause = " ".join(cause.partition("': must build at")[0].partition("\n\n")[0].split())
        raise ProgramError(cause[:_CAUSE_CHARACTERS].rstrip(".") or f"it ended with the status {done.returncode}")
    return done.stdout.decode(errors="replace")
