import re
import signal
import socket

import httpx2
import pytest

from support.commands import execute
from support.plans import held, write
from support.runs import jace, results, start_jace


@pytest.mark.installed
@pytest.mark.parametrize(("stop", "key"), [(signal.SIGINT, ""), (signal.SIGTERM, "given-0123456789")])
def test_it_serves_with_its_flags_keeps_its_key_and_stops_with_a_stream_open(server, project, monkeypatch, stop, key):
    monkeypatch.setenv("JACE_SERVER_KEY", key)
    server.script(write("a.txt", "x"), write("b.txt", "x"), execute("env"), held())
    with start_jace(project, "serve", "--http", "--port", "0", "--yes", "--deny", "write_file(b.txt)") as process:
        try:
            greeting = "".join(iter(lambda: process.stdout.readline() or "Ctrl+C stops it.\n", "Ctrl+C stops it.\n"))
            assert not key or key not in greeting
            key = key or re.search(r"#key=(\w+)", greeting)[1]
            with httpx2.Client(base_url=re.search(r"http://127.0.0.1:\d+", greeting)[0], timeout=60) as client:
                assert all(client.get(f"/static/{name}").is_success for name in ("main.js", "page.css"))
                client.headers["Authorization"] = f"Bearer {key}"
                with client.stream("POST", "/api/chat/stream", json={"message": f"My key is {key}"}) as response:
                    server.wait_for(4)
                    process.send_signal(stop)
                    assert '"status":"cancelled"' in response.read().decode().split("event: error")[1]
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()
    assert [path.name for path in project.iterdir()] == ["a.txt"]
    assert not re.search(r"JACE_SERVER_KEY=[\w\[]", str(results(server.requests[3])))
    assert key.encode() not in server.raw[3]


def test_a_busy_or_impossible_port_is_a_clear_error(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = jace(project, "serve", "--port", str(port := taken.getsockname()[1]))
    assert (busy.returncode, busy.stdout) == (1, "")
    assert busy.stderr == f"jace: Cannot listen on port {port}: it is already in use. Choose another with --port.\n"
    impossible = jace(project, "serve", "--port", "70000")
    assert (impossible.returncode, "--port" in impossible.stderr) == (2, True)
