"""A real Prometheus on loopback."""

import json
from pathlib import Path
from typing import Any

import httpx

from testbed.processes import Process, free_port
from testbed.programs import program


class Prometheus(Process):
    """Its data is in `directory`/data, where history can be backfilled beforehand."""

    def __init__(self, directory: Path, scrape_configs: list[dict[str, Any]], *flags: str, prefix: str = "") -> None:
        config, address = directory / "prometheus.json", f"127.0.0.1:{free_port()}"
        config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": scrape_configs}))
        self.url = f"http://{address}{prefix}"
        command = [
            *(program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={directory / 'data'}"),
            *(f"--web.listen-address={address}", f"--web.external-url={self.url}", *flags),
        ]
        super().__init__(command, directory / "prometheus.log")
        self.wait_until(lambda: httpx.get(f"{self.url}/-/ready", trust_env=False).is_success)

    def query(self, expression: str) -> list[dict[str, Any]]:
        response = httpx.post(f"{self.url}/api/v1/query", data={"query": expression}, trust_env=False)
        return list(response.raise_for_status().json()["data"]["result"])


def api_server_job(url: str, token: str, ca: Path, path: str = "/metrics") -> dict[str, Any]:
    return {
        "job_name": path,
        "scheme": "https",
        "metrics_path": path,
        "bearer_token": token,
        "tls_config": {"ca_file": str(ca)},
        "static_configs": [{"targets": [url.removeprefix("https://")]}],
    }
