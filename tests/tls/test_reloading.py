import httpx
import pytest

from testbed.control_plane import write_certificates
from testbed.processes import eventually
from testbed.webhook import offline


@pytest.mark.process
def test_a_renewed_pair_is_taken_and_a_broken_one_is_not(tmp_path):
    def handshake(trust):
        return httpx.get(f"{webhook.url}/healthz", verify=trust, trust_env=False).is_success

    with offline(tmp_path, "") as webhook:
        renewed = write_certificates(tmp_path)
        eventually(lambda: handshake(renewed))

        write_certificates(tmp_path / "other")
        mismatched = (tmp_path / "other/tls.crt").read_bytes()
        for count, content in enumerate([mismatched, b"junk"], start=1):
            (tmp_path / "tls.crt").write_bytes(content)
            eventually(lambda count=count: webhook.metric("qosgate_certificate_load_errors_total") == count)
            assert handshake(renewed)
