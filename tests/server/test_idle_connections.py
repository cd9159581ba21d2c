"""The real HTTP server, in this process so that its keep-alive period can be short."""

import asyncio
import socket
from functools import partial
from types import SimpleNamespace

import pytest
import uvicorn

from qosgate.server.endpoint import Reply
from qosgate.server.protocol import ShortCut

PERIOD = 0.3
REQUEST = b"POST /mutate HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}"


async def talk(sent, times):
    """All that the server sends before it closes the connection."""
    protocol = partial(ShortCut, {b"/mutate": SimpleNamespace(reply_at_once=lambda body: Reply(200, body))})
    config = uvicorn.Config(lambda: None, http=protocol, lifespan="off", log_config=None, timeout_keep_alive=PERIOD)
    server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
    serving = asyncio.create_task(server.serve([listener]))
    reader, writer = await asyncio.open_connection(*listener.getsockname())
    try:
        for _ in range(times):
            writer.write(sent)
            await asyncio.sleep(PERIOD / 20)
        return await asyncio.wait_for(reader.read(), 10)
    finally:
        writer.close()
        server.should_exit = True
        await serving


def test_a_connection_stays_open_while_it_is_used_and_no_longer():
    assert asyncio.run(talk(REQUEST, 60)).count(b"200 OK") == 60


@pytest.mark.parametrize("sent", [b"", REQUEST[:20]], ids=["nothing", "half a request"])
def test_a_connection_that_never_asks_anything_is_closed(sent):
    assert asyncio.run(talk(sent, 1)) == b""
