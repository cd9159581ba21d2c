"""A real Prometheus or VictoriaMetrics on loopback."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import httpx

from testbed.history import Samples
from testbed.processes import Process, free_port
from testbed.programs import program


class Prometheus(Process):
    """Its data is in `directory`/data, where history can be backfilled beforehand."""

    def __init__(
        self,
        directory: Path,
        scrape_configs: list[dict[str, Any]],
        *flags: str,
        prefix: str = "",
        host: str = "127.0.0.1",
    ) -> None:
        """Another `host` is only for a network namespace of one's own."""
        config, self.port = directory / "prometheus.json", free_port()
        config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": scrape_configs}))
        self.url = f"http://127.0.0.1:{self.port}{prefix}"
        command = [
            *(program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={directory / 'data'}"),
            *(f"--web.listen-address={host}:{self.port}", f"--web.external-url={self.url}", *flags),
        ]
        super().__init__(command, directory / "prometheus.log")
        self.wait_until(lambda: httpx.get(f"{self.url}/-/ready", trust_env=False).is_success)

    def query(self, expression: str) -> list[dict[str, Any]]:
        response = httpx.post(f"{self.url}/api/v1/query", data={"query": expression}, trust_env=False)
        return list(response.raise_for_status().json()["data"]["result"])


class VictoriaMetrics(Process):
    def __init__(self, directory: Path, series: Iterable[Samples]) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        command = [program("victoria-metrics"), f"-httpListenAddr={address}", f"-storageDataPath={directory / 'vm'}"]
        super().__init__(command, directory / "victoria-metrics.log")
        with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as http:
            self.wait_until(lambda: http.get("/health").is_success)
            lines = [
                json.dumps(
                    {
                        "metric": {"__name__": name, **labels},
                        "timestamps": [1000 * each for each in times],
                        "values": values,
                    }
                )
                for name, labels, times, values in series
            ]
            http.post("/api/v1/import", content="\n".join(lines)).raise_for_status()
            http.get("/internal/force_flush").raise_for_status()


def api_server_job(url: str, token: str, ca: Path, path: str = "/metrics") -> dict[str, Any]:
    return {
        "job_name": path,
        "scheme": "https",
        "metrics_path": path,
        "bearer_token": token,
        "tls_config": {"ca_file": str(ca)},
        "static_configs": [{"targets": [url.removeprefix("https://")]}],
    }
