import re

from support.serving import KEY


async def test_every_route_but_health_and_the_page_needs_the_key(api, server):
    schema = await api.data("GET", "/openapi.json")
    routes = [(method, re.sub(r"{\w+}", "x", path)) for path, methods in schema["paths"].items() for method in methods]
    assert len(routes) > 15
    del api.headers["Authorization"]
    for method, path in [*routes, ("get", "/openapi.json"), ("post", "/page/markdown"), ("get", "/docs")]:
        for given in (None, "Bearer wrong", f"Basic {KEY}", "Bearer", "Bearer 钥".encode()):
            response = await api.request(method, f"{path}?key={KEY}", headers={"Authorization": given} if given else {})
            assert response.status_code == (200 if path.endswith("/health") else 401), (method, path)
    page = await api.get("/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert KEY not in page.text
    assert (await api.get("/static/main.js")).headers["Content-Type"].startswith("text/javascript")
    assert (await api.get("/health")).json() == {"status": "UP"}
    assert [(await api.head(path)).status_code for path in ("/", "/health", "/actuator/health")] == [200] * 3
    assert not server.requests


async def test_other_hosts_and_origins_are_refused(serve):
    api = await serve({"server.allowed_hosts": ["Desk.Example"]})
    own = str(api.base_url).rstrip("/")
    for header, value, status in [
        ("Host", "localhost:9000", 200),
        ("Host", "desk.example", 200),
        ("Host", "other.example", 403),
        ("Host", "127.0.0.1.other.example", 403),
        ("Origin", own, 200),
        ("Origin", own.replace("127.0.0.1", "localhost"), 200),
        ("Origin", "http://localhost", 403),
        ("Origin", "https://desk.example", 200),
        ("Origin", "http://other.example", 403),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
    ]:
        for path in ("/api/sessions", "/"):
            assert (await api.get(path, headers={header: value})).status_code == status, value


async def test_a_large_body_is_refused_with_or_without_a_length(api):
    async def endless():
        for _ in range(40):
            yield b" " * 100_000

    for content in (b" " * 4_000_000, endless()):
        response = await api.post("/api/chat", content=content)
        assert response.status_code == 413
        assert "server.body_bytes" in response.json()["error"]


async def test_bad_bodies_are_explained_and_start_nothing(api, server):
    for body, words in [
        (b"", "JSON object"),
        (b"[1]", "JSON object"),
        (b"{message", "not valid JSON"),
        (b"\xff\xfe\xfd", "not UTF-8"),
        (b"[" * 100_000, "nesting"),
        (b"{}", "message: Field required"),
        (b'{"message": " \\n"}', "message: It is empty"),
        (b'{"message": 3}', "message: Input should be a valid string"),
        (b'{"message": "Hi", "sessionId": []}', "sessionId"),
        (b'{"message": "Hi", "mode": "fast"}', "'plan'"),
    ]:
        for path in ("/api/chat", "/api/chat/stream"):
            response = await api.post(path, content=body)
            assert (response.status_code, words in response.json()["error"]) == (400, True), response.text
    for body, words in [(b"{message", "not valid JSON"), (b"[1]", "JSON object"), (b'{"input": "Hi"}', "/turns")]:
        response = await api.post("/v1/threads", content=body)
        assert (response.status_code, words in response.json()["error"]) == (400, True), response.text
    assert "takes no GET" in (await api.get("/api/chat")).json()["error"]
    assert not server.requests


async def test_json_is_read_whatever_it_is_called(api, server):
    server.script("好")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    response = await api.post("/api/chat", content='\ufeff{"message": "你好"}'.encode(), headers=form)
    assert response.json()["answer"] == "好"


async def test_ids_reach_only_this_projects_sessions(api, server, home):
    server.script("Hello.")
    own = (await api.chat("Hi"))["sessionId"]
    beside = home / ".jace" / "beside"
    beside.mkdir()
    (beside / "log.jsonl").write_bytes((home / ".jace" / "sessions" / own / "log.jsonl").read_bytes())
    for name in ("%2e%2e", "..%2Fbeside", "..%5Cbeside", "%00", "latest", "*", own[:-1], "x" * 5000):
        for method, path in [
            ("DELETE", f"/api/sessions/{name}"),
            ("GET", f"/api/sessions/{name}/messages"),
            ("GET", f"/api/transcripts/{name}"),
            ("GET", f"/v1/threads/{name}/events"),
            ("GET", f"/static/{name}"),
        ]:
            assert (await api.request(method, path)).status_code == 404, path
    assert (await api.post("/api/chat", json={"message": "Hi", "sessionId": "../beside"})).status_code == 404
    assert (beside / "log.jsonl").exists()
