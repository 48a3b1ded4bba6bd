"""What servers and gateways do below the level of a reply: TLS, closing connections, and answers that are not HTTP."""

import asyncio
import json
import re
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from jace.agent_core.llm.failures import ModelError
from support.proxy import ProxyServer

EVENT = {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}
BODY = f"data: {json.dumps(EVENT)}\n\ndata: [DONE]\n\n".encode()


def response(body=BODY, *headers, status="200 OK"):
    return "\r\n".join([f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body


@pytest.fixture
async def serve(server, monkeypatch):
    """`await serve(answer)` answers each request with these bytes. Returns each connection's heads."""
    listeners, writers = [], []

    async def start(answer, *, closes=False, tls=None, host="127.0.0.1", path="/v1"):
        connections = []

        async def handle(reader, writer):
            connections.append(heads := [])
            writers.append(writer)
            while not (closes and heads):
                try:
                    heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                except (asyncio.IncompleteReadError, OSError):
                    break
                await reader.readexactly(int(re.search(r"Content-Length: (\d+)", heads[-1])[1]))
                writer.write(answer)
            writer.close()

        listeners.append(listener := await asyncio.start_server(handle, "127.0.0.1", ssl=tls))
        port = listener.sockets[0].getsockname()[1]
        monkeypatch.setenv("JACE_BASE_URL", f"{'https' if tls else 'http'}://{host}:{port}{path}")
        return connections

    yield start
    for writer in writers:
        writer.transport.abort()
    for listener in listeners:
        listener.close()


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context for `localhost` and `far.test`, whose certificate is trusted."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    hosts = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.DNSName("far.test")])
    builder = builder.add_extension(hosts, critical=False)
    pem = serialization.Encoding.PEM
    (file := tmp_path / "localhost.pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


async def test_requests_over_tls_share_a_connection(serve, talk, tls):
    connections = await serve(response(), tls=tls, host="localhost")
    model = talk(retries=0)
    assert [(await model.ask()).text for _ in range(2)] == ["ok", "ok"]
    assert list(map(len, connections)) == [2]


@pytest.mark.parametrize("start", ["http://", "http://me:pw@", "socks5://", "socks5://me:pw@"])
async def test_tls_goes_through_a_proxy_in_one_tunnel(serve, talk, tls, monkeypatch, start):
    connections = await serve(response(), tls=tls, host="far.test")
    with ProxyServer("socks" in start, "me:pw" if "@" in start else "") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", start + proxy.address)
        model = talk(retries=0)
        assert [(await model.ask()).text for _ in range(2)] == ["ok", "ok"]
        assert (proxy.hosts, list(map(len, connections))) == (["far.test"], [2])
    assert "Proxy-Authorization" not in "".join(connections[0])


@pytest.mark.parametrize(("host", "is_trusted"), [("127.0.0.1", True), ("localhost", False)])
async def test_nothing_goes_to_a_server_with_another_name_or_an_unknown_certificate(
    serve, talk, tls, monkeypatch, host, is_trusted
):
    if not is_trusted:
        monkeypatch.delenv("SSL_CERT_FILE")
    connections = await serve(response(), tls=tls, host=host)
    with pytest.raises(ModelError, match=r"cannot be reached.*certificate verify failed"):
        await talk(retries=0).ask()
    assert not any(connections)


async def test_a_long_fast_reply_arrives_whole_over_tls(serve, talk, tls):
    events = [f'data: {{"choices": [{{"delta": {{"content": "{n} "}}}}]}}\n\n'.encode() for n in range(9000)]
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in (*events, BODY, b""))
    await serve(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks, tls=tls, host="localhost")
    assert (await talk(retries=0).ask()).text.split() == [*map(str, range(9000)), "ok"]


@pytest.mark.parametrize(
    "answer",
    [
        response(BODY, "Connection: close"),
        b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + response(),
        response(),
    ],
    ids=["close", "http 1.0", "early hints", "unannounced close"],
)
async def test_a_server_that_closes_each_connection_costs_no_retry(serve, talk, answer):
    connections = await serve(answer, closes=True)
    model = talk(retries=0)
    assert [(await model.ask()).text for _ in range(2)] == ["ok", "ok"]
    assert list(map(len, connections)) == [1, 1]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (b"", "without sending a response"),
        (response()[:50], "without sending complete message body"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "illegal status line"),
        (response(b"", "Location: https://a.test/v2", status="308 Moved"), "redirects to https://a.test/v2"),
    ],
)
async def test_a_broken_answer_is_named(serve, talk, answer, said):
    await serve(answer, closes=True)
    with pytest.raises(ModelError, match=said):
        await talk(retries=0).ask()


@pytest.mark.parametrize(
    ("host", "path", "sent"),
    [
        ("127.0.0.1", "/v1?api-version=1%262", "POST /v1/chat/completions?api-version=1%262 "),
        ("127.0.0.1", "/模/v1", "POST /%E6%A8%A1/v1/chat/completions "),
        ("me:pw@127.0.0.1", "/v1", "Authorization: Basic bWU6cHc="),
    ],
)
async def test_every_part_of_the_url_is_used(serve, talk, host, path, sent):
    connections = await serve(response(), host=host, path=path)
    assert (await talk(retries=0).ask()).text == "ok"
    assert sent in connections[0][0]
