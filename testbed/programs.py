"""Where the real programs come from: KUBEBUILDER_ASSETS, or else conda-forge, cached for the user."""

import asyncio
import os
import sys
from pathlib import Path

KUBERNETES_VERSION = os.environ.get("QOSGATE_TEST_KUBERNETES", "1.34.3")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "qosgate-testbed"

_SERVER = f"kubernetes-server={KUBERNETES_VERSION}"
_PACKAGES = {
    "etcd": "etcd=3.4.16",
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
    "kube-scheduler": _SERVER,
    "kubelet": f"kubernetes-node={KUBERNETES_VERSION}",
    "kube-proxy": f"kubernetes-node={KUBERNETES_VERSION}",
    "kubectl": "kubernetes-client=1.34.3",
    "helm": "kubernetes-helm=4.2.0",
    "helm@3": "kubernetes-helm=3.19.0",
    "opa": "opa=1.17.0",
    "prometheus": "prometheus=2.34.0",
    "promtool": "prometheus=2.34.0",
}


class UnavailableError(Exception):
    pass


def program(name: str) -> Path:
    if (assets := os.environ.get("KUBEBUILDER_ASSETS")) and Path(assets, name).exists():
        return Path(assets, name)
    package = _PACKAGES[name]
    prefix = CACHE / package.replace("=", "-")
    if not (prefix / ".complete").exists():
        print(f"Fetching {package} from conda-forge...", file=sys.stderr)
        try:
            asyncio.run(_install(package, prefix))
        except Exception as error:  # rattler's errors share no base class.
            raise UnavailableError(f"{package} cannot be had here: {str(error).strip()}") from error
        (prefix / ".complete").touch()
    return prefix / "bin" / name.partition("@")[0]


async def _install(package: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)
