import asyncio
from email import message_from_bytes, policy

import pytest
from aiosmtpd.smtp import SMTP

from highway_engine.core.errors import Interrupted, InvalidInput
from highway_engine.outbound import Blocked
from highway_engine.tools import parse_tool_specs
from highway_engine.tools.builtin import BUILTINS, run_builtin, why_unsupported
from highway_engine.tools.sandbox import SandboxError
from highway_engine.tools.spec import ToolError
from tests.rig.bookings import Answer

URL = "http://shop.test/"
LETTER = {"to": "a@example.com", "subject": "Hello", "body": "Hi"}


@pytest.fixture
def run(in_step):
    return lambda name, /, **arguments: in_step(run_builtin, f"tools.{name}", arguments)


class Mailbox(list):
    answer = "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.append(envelope)
        if self.answer is None:
            server.transport.abort()
        return self.answer or "250 OK"


@pytest.fixture
async def mailbox(configure):
    """A real SMTP server on loopback."""
    box = Mailbox()
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: SMTP(box, hostname="mx"), "127.0.0.1", 0) as server:
        url = f"smtp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        configure(HWE_SMTP_URL=url, HWE_SMTP_FROM="Agent <agent@example.com>")
        yield box


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "needs a value for 'url'"),
        ({"url": URL, "verb": "GET"}, "no parameter 'verb'"),
        ({"url": URL, "timeout": "soon"}, "'timeout' does not fit"),
    ],
)
async def test_bad_arguments_are_named(run, arguments, words):
    with pytest.raises(InvalidInput, match=words):
        await run("http.request", **arguments)


def test_docker_and_artifacts_are_refused_with_the_remedy():
    assert "hwe worker --import" in why_unsupported("tools.docker.run")
    assert "hwe worker --import" in why_unsupported("tools.python.run", ["artifact_id"])
    assert why_unsupported("tools.python.run") is None


def test_built_ins_can_be_an_agents_tools():
    names = BUILTINS.keys() - {"tools.python.run"}
    tools = {name: parse_tool_specs([{"name": "Tool", "function": name}])[0] for name in names}
    assert tools["tools.web.read_page"].parameters["required"] == ["url"]
    assert [name for name in tools if not tools[name].is_repeatable] == ["tools.email.send"]


async def test_http_request(run, shop, step):
    result = await run(
        "http.request", url=URL, method="post", json_data={"a": 1}, params={"q": "a&b"}, timeout="9"
    )
    assert (result["status_code"], result["response"]) == (200, {"ticket": "T1"})
    [sent] = shop.calls
    assert (sent.path, sent.json, sent.key) == ("/?q=a%26b", {"a": 1}, step.idempotency_key)


async def test_http_error_fails_unless_the_task_looks_for_itself(run, shop):
    shop.respond = lambda _: Answer(b"gone", 404)
    with pytest.raises(ToolError, match=r"404.*gone"):
        await run("http.request", url=URL)
    assert (await run("http.request", url=URL, check=False))["status_code"] == 404


async def test_tenant_cannot_allow_a_private_host(run, shop):
    with pytest.raises(Blocked):
        await run("http.request", url=shop.url, allow_internal=True)
    with pytest.raises(Blocked):
        await run("web.read_page", url=shop.url)


async def test_page_is_read_without_its_clutter_and_in_parts(run, shop):
    story = "".join(f"<p>Tram {n} climbs past a café to the castle.</p>" for n in range(150))
    page = (
        "<html><head><title>Lisbon</title><script>track()</script></head><body>"
        f"<nav><a href='/'>Log in</a></nav><article>{story}</article></body></html>"
    )
    shop.respond = lambda _: Answer(page.encode(), headers={"Content-Type": "text/html"})
    first, second = [await run("web.read_page", url=URL, part=part) for part in (1, 2)]
    assert (first["title"], first["parts"], len(first["text"])) == ("Lisbon", 2, 4000)
    lines = (first["text"] + second["text"]).splitlines()
    assert lines == [f"Tram {n} climbs past a café to the castle." for n in range(150)]


async def test_page_is_read_in_the_charset_that_its_server_states(run, shop):
    page = "<html><head><title>Fares from 5 €</title></head><body><p>Book now.</p></body></html>"
    headers = {"Content-Type": "text/html; charset=iso-8859-15"}
    shop.respond = lambda _: Answer(page.encode("iso-8859-15"), headers=headers)
    assert (await run("web.read_page", url=URL))["title"] == "Fares from 5 €"


@pytest.mark.parametrize(("kind", "words"), [("image/png", "not text"), ("text/html", "no text")])
async def test_page_with_nothing_to_read(run, shop, kind, words):
    shop.respond = lambda _: Answer(b"", headers={"Content-Type": kind})
    with pytest.raises(ToolError, match=words):
        await run("web.read_page", url=URL)


async def test_email_arrives_and_its_subject_stays_text(run, mailbox):
    subject, body = "Olá\r\nBcc: b@example.com", "Café\n.\nEnd"
    result = await run("email.send", **LETTER | {"subject": subject, "body": body})
    [envelope] = mailbox
    message = message_from_bytes(envelope.content, policy=policy.default)
    assert (envelope.mail_from, envelope.rcpt_tos) == ("agent@example.com", ["a@example.com"])
    assert message["Subject"] == "Olá Bcc: b@example.com"
    assert message.get_content().splitlines() == body.splitlines()
    assert message["Message-ID"] == result["message_id"]


@pytest.mark.parametrize("to", ["", "nobody", "a@", "a@example.com\nBcc: b@example.com"])
async def test_bad_recipient_is_refused(run, mailbox, to):
    with pytest.raises(InvalidInput, match="`to`"):
        await run("email.send", **LETTER | {"to": to})


@pytest.mark.parametrize(("answer", "error"), [("550 No", ToolError), (None, Interrupted)])
async def test_refused_email_is_told_from_an_unanswered_one(run, mailbox, answer, error):
    mailbox.answer = answer
    with pytest.raises(error):
        await run("email.send", **LETTER)


async def test_email_needs_a_server(run):
    with pytest.raises(ToolError, match="HWE_SMTP_URL"):
        await run("email.send", **LETTER)


async def test_code_gives_its_output_and_declared_result(run):
    code = "import json\nprint('hi')\nprint('__HIGHWAY_RESULT__:' + json.dumps({'sum': 1 + 2}))"
    result = await run("code.exec", code=code)
    assert (result["sum"], result["result"], result["returncode"]) == (3, {"sum": 3}, 0)
    assert result["stdout"].startswith("hi\n")


@pytest.mark.parametrize(
    "template", ["print(@)", "print('@')", 'print("""@""")', "print(r'@')", "print(f'{\"\"}@')"]
)
async def test_value_in_code_is_data(run, template):
    value = '\'); print("""{1} \\n\n_hwe_value_0_'
    result = await run("code.exec", code={"text": template.split("@"), "values": [value]})
    assert result["stdout"] == value


async def test_failing_code(run):
    with pytest.raises(SandboxError, match=r"ZeroDivisionError.*line 2"):
        await run("code.exec", code="print('a')\n1 / 0")
    result = await run("code.exec", code="print('a')\n1 / 0", check=False)
    assert (result["stdout"], result["returncode"]) == ("a", 1)
