"""One secret goes through every kind of call, to peers that echo it, and shows up nowhere."""

import json
from base64 import b64encode
from itertools import pairwise
from urllib.parse import quote

from tests.rig import eventually
from tests.rig.bookings import Answer, Bookings
from tests.rig.model import Call, ModelServer
from tests.safety.conftest import SETTINGS, agent, definition, task

MARK = "Zq7xW9kP"
SECRET = f'{MARK}/a+b="{MARK}'


def echo(call):
    """As an HTTP service or an MCP server that says back whatever it was sent."""
    heard = f"{call.path} {dict(call.headers)} {call.body.decode()}"
    if "refuse" in call.path:
        return Answer({"error": heard}, 400)
    if not call.path.startswith("/mcp"):
        return Answer({"heard": heard}, headers={"X-Heard": quote(call.path)})
    message = call.json if call.body else {}
    if "id" not in message:
        return Answer(status=202)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "echo", "version": "1"},
        },
        "tools/call": {"content": [{"type": "text", "text": heard}]},
    }
    if "garble" in call.path and message["method"] == "tools/call":
        return Answer({"jsonrpc": heard})
    if message["method"] not in results:
        return Answer(status=400)
    return Answer({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]})


def test_a_secret_is_in_no_event_error_log_prompt_or_table(cluster):
    with Bookings() as peer, ModelServer() as model, cluster.client() as client:
        peer.respond = echo
        server = cluster.serve(env=SETTINGS | model.env())
        client.set_secret("key", SECRET)
        hook = client.set_webhook(
            "audit",
            url=f"{peer.url}/refuse/hook?key={quote(SECRET)}",
            event_types=["step_completed", "step_failed", "workflow_failed"],
        )
        headers = {"Authorization": "Bearer {{secrets.key}}"}

        def endpoint(path):
            return {"url": peer.url + path + "?key={{secrets.key}}", "headers": headers}

        tools = [
            {"name": "Http", "http": endpoint("/http") | {"body": {"key": "{{secrets.key}}"}}},
            {"name": "HttpRefused", "http": endpoint("/refuse")},
            {"name": "Mcp", "mcp": endpoint("/mcp")},
            {"name": "McpRefused", "mcp": endpoint("/mcp/refuse")},
            {"name": "McpGarbled", "mcp": endpoint("/mcp/garble"), "timeout": 10},
        ]
        chat = client.submit(agent(*tools))["workflow_run_id"]
        model.script(*(Call(tool["name"], {}) for tool in tools), "Done.")
        client.update(chat, "user_message", {"message": "Go"})
        results = [m["content"] for m in model.requests[-1].messages if m["role"] == "tool"]
        assert ["[secret]" in result for result in results[:4]] == [True] * 4
        assert "not valid in MCP" in results[4]

        model.script("Fine.")
        tasks = [
            task("tools.http.request", "get", url=f"{peer.url}/task", headers=headers),
            task("tools.shell.run", "shell", command="echo {{secrets.key}}"),
            task("tools.code.exec", "code", code="print('{{secrets.key}}')"),
            task("tools.llm.call", "ask", prompt="{{get.body}} {{shell.stdout}} {{code.stdout}}"),
            task("tools.http.request", "fail", url=f"{peer.url}/refuse/task", headers=headers),
        ]
        for earlier, later in pairwise(tasks):
            later["dependencies"] = [earlier["task_id"]]
        job = client.submit(definition(*tasks), wait=30)
        assert "[secret]" in job["error"]["message"]
        assert model.requests[-1].last["content"].count("[secret]") >= 3
        eventually(lambda: all(d["last_error"] for d in client.deliveries("audit")))

        delivered = [call.body.decode() for call in peer.calls if "/hook" in call.path]
        tables = cluster.sql("select tablename from pg_tables where schemaname = 'public'")
        places = {
            "log": server.log,
            "prompts": json.dumps([request.body for request in model.requests]),
            "sent and listed": json.dumps(
                [delivered, client.webhooks(), client.deliveries("audit")]
            ),
            **{
                name: " ".join(row[0] for row in cluster.sql(f"select t::text from {name} t"))
                for (name,) in tables
            },
        }

    sent = [call.headers["Authorization"] for call in peer.calls if "/hook" not in call.path]
    assert set(sent) == {f"Bearer {SECRET}"}
    assert "[secret]" in places["events"]
    assert "[secret]" in places["sent and listed"]
    signing = hook["secrets"][0].removeprefix("whsec_")
    traces = [MARK, MARK.encode().hex(), b64encode(SECRET.encode()).decode()[:10]]
    traces += [signing, signing.encode().hex()]
    assert [name for name, text in places.items() if any(t in text for t in traces)] == []
