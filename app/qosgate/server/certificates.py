"""Keeps the self-managed TLS Secret moving through its rotation, and the webhooks trusting what it holds."""

import asyncio
import base64
import contextlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

import structlog

from qosgate.client.api import Client, Collection
from qosgate.client.errors import ClusterError
from qosgate.client.watch import Watch
from qosgate.kube.pod import ApiStruct, Identity
from qosgate.tls.rotation import SecretData, is_whole, next_step
from qosgate.tls.serving import ServingCertificate

ROTATE_ANNOTATION = "qosgate.io/rotate"

_REGISTRATION = "admissionregistration.k8s.io/v1"
_RETRY_SECONDS = 2.0
_IDLE_SECONDS = 600.0

log = structlog.get_logger()


class _Versioned(Identity):
    resource_version: str = ""


class _Object(ApiStruct):
    metadata: _Versioned


class CertificateKeeper:
    def __init__(
        self,
        certificate: ServingCertificate,
        secret: tuple[str, str],
        configuration: str,
        names: Sequence[str],
        overlap: timedelta,
    ) -> None:
        self.problem = "The serving certificate is not in the webhooks' caBundle yet."
        """Empty from the first time that the API server could trust this replica."""
        self.is_failing = False
        self._certificate = certificate
        self._names = names
        self._overlap = overlap
        self._secret = Collection("v1", "secrets", *secret)
        self._configurations = [
            Collection(_REGISTRATION, f"{kind}webhookconfigurations", name=configuration)
            for kind in ("mutating", "validating")
        ]
        self._changed = asyncio.Event()
        self._last_good: SecretData = {}
        self.watches = [Watch(each, _Object, self._changed.set) for each in (self._secret, *self._configurations)]

    async def run(self, client: Client) -> None:
        while True:
            self._changed.clear()
            try:
                pause = await self._reconcile(client)
            except ClusterError as error:
                pause = _RETRY_SECONDS
                # A conflict only means that another replica took the same step first.
                if error.status != HTTPStatus.CONFLICT:
                    self.problem, self.is_failing = self.problem and str(error), True
                    log.warning("certificate upkeep failed", error=str(error))
            await asyncio.sleep(0.1)  # Bounds a tug of war with anything else that writes the caBundle.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), pause)

    async def _reconcile(self, client: Client) -> float:
        """Take one step, and say how long to wait for the next if nothing changes."""
        # Read before the Secret: if a newer bundle has been published since, writing these back conflicts.
        # They may be absent: deleting them is how qosgate is switched off in an emergency.
        configurations = [await client.get_if_present(each) for each in self._configurations]
        secret = await client.call("get", self._secret)
        data = {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}
        bundle = secret.get("data", {}).get("ca.crt")
        outdated = [
            (target, configuration)
            for target, configuration in zip(self._configurations, configurations, strict=True)
            if any(hook["clientConfig"].get("caBundle") != bundle for hook in configuration.get("webhooks", ()))
        ]
        requested = secret["metadata"].get("annotations", {}).get(ROTATE_ANNOTATION, "").encode()
        now = datetime.now(UTC)
        # A damaged Secret gets the last good pair back: a new CA at once would cut off the other replicas.
        sound = data if is_whole(data, now) else self._last_good
        wanted = next_step(sound, self._names, now, self._overlap, published=not outdated, requested=requested)
        if wanted != data:
            secret["data"] = {key: base64.b64encode(value).decode() for key, value in wanted.items()}
            await client.call("update", self._secret, secret, fieldManager="qosgate")
            log.info("TLS Secret advanced", keys=sorted(wanted))
            return 0
        if data["tls.crt"] != self._last_good.get("tls.crt"):
            self._certificate.load_pem(data["tls.crt"], data["tls.key"])
            log.info("certificate loaded", expires=self._certificate.expires)
        self._last_good = data
        for target, configuration in outdated:
            for hook in configuration["webhooks"]:
                hook["clientConfig"]["caBundle"] = bundle
            await client.call("update", target, configuration, fieldManager="qosgate")
            log.info("caBundle published", configuration=str(target))
        self.problem, self.is_failing = "", False
        return self._overlap.total_seconds() / 4 if "since" in data else _IDLE_SECONDS
