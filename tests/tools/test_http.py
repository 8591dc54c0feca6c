import logging
import time
from email.utils import formatdate
from urllib.parse import parse_qs, urlsplit

import pytest

from highway_engine.core.errors import EngineError, Interrupted, InvalidInput, NotFound
from highway_engine.outbound import Blocked
from highway_engine.tools.spec import ToolError, UnreadableResult
from tests.rig.bookings import Answer

URL = "http://shop.test/tickets"
SECRET = 'sk/9 "é"&<7'


async def test_arguments_are_the_body_and_a_repeat_has_the_same_key(call, shop, step):
    for _ in range(2):
        assert await call({"http": {"url": URL}}, flight_id="UA1") == {"ticket": "T1"}
    assert shop.calls[0].json == {"flight_id": "UA1"}
    assert shop.calls[0].headers["Content-Type"] == "application/json"
    assert shop.keys == [step.idempotency_key] * 2


async def test_arguments_in_a_url_stay_data(call, shop):
    url = URL + "/{{arguments.id}}?role=guest&q={{arguments.q}}"
    await call(
        {"http": {"method": "GET", "url": url}},
        id="../a?b#c",
        q="x&role=owner",
        role="owner",
        tag=["a b", 2],
    )
    sent = urlsplit(shop.calls[0].path)
    assert sent.path == "/tickets/..%2Fa%3Fb%23c"
    assert parse_qs(sent.query) == {"role": ["guest"], "q": ["x&role=owner"], "tag": ["a b", "2"]}


@pytest.mark.parametrize("segment", ["..", ".", ""])
async def test_argument_cannot_climb_out_of_its_path(call, shop, segment):
    with pytest.raises(ToolError, match="path"):
        await call({"http": {"method": "DELETE", "url": URL + "/{{arguments.id}}"}}, id=segment)
    assert shop.count == 0


async def test_argument_cannot_add_a_header(call, shop):
    http = {"url": URL, "headers": {"X-Name": "{{arguments.name}}"}}
    with pytest.raises(InvalidInput, match="line breaks"):
        await call({"http": http}, name="a\r\nX-Role: owner")
    assert shop.count == 0


async def test_body_template_keeps_types_and_is_expanded_once(call, shop, vault):
    vault["key"] = SECRET
    body = {"n": "{{arguments.n}}", "text": ["say {{arguments.text}}"], "key": "{{secrets.key}}"}
    await call({"http": {"url": URL, "body": body}}, n=2, text="{{secrets.key}}")
    assert shop.calls[0].json == {"n": 2, "text": ["say {{secrets.key}}"], "key": SECRET}


@pytest.mark.parametrize("status", [200, 401, 500])
@pytest.mark.parametrize("as_json", [True, False])
async def test_echoed_secret_is_in_no_result_error_or_log(
    call, shop, vault, caplog, status, as_json
):
    def echo(received):
        text = f"{received.path} {received.body.decode()}"
        return Answer({text: received.json} if as_json else text.encode(), status)

    caplog.set_level(logging.INFO)
    vault["key"], shop.respond = SECRET, echo
    http = {"url": URL + "?key={{secrets.key}}", "body": {"key": "{{secrets.key}}"}}
    try:
        seen = repr(await call({"http": http}))
    except EngineError as error:
        seen = str(error)
    assert shop.calls[0].json == {"key": SECRET}
    assert "[secret]" in seen
    assert "sk" not in seen + caplog.text


async def test_secret_can_be_the_whole_url(call, shop, vault):
    vault["hook"] = "http://shop.test/hooks/abc"
    shop.respond = lambda received: Answer(f"Got {received.path}")
    assert await call({"http": {"url": "{{secrets.hook}}"}}) == "Got /[secret]"
    assert shop.calls[0].path == "/hooks/abc"


async def test_shortening_an_error_leaves_no_half_of_a_secret(call, shop, vault):
    vault["key"] = "Q" * 700
    shop.respond = lambda received: Answer(received.headers["X-Key"] + "." * 900, 400)
    with pytest.raises(ToolError) as caught:
        await call({"http": {"url": URL, "headers": {"X-Key": "{{secrets.key}}"}}})
    assert "Q" not in str(caught.value)


async def test_missing_secret_stops_the_call(call, shop):
    with pytest.raises(NotFound, match="'key'"):
        await call({"http": {"url": URL, "headers": {"X-Key": "{{secrets.key}}"}}})
    assert shop.count == 0


@pytest.mark.parametrize(
    ("status", "method", "retryable"),
    [(404, "GET", False), (500, "PUT", True), (409, "POST", False), (429, "POST", True)],
)
async def test_error_is_retried_only_where_that_is_safe(call, shop, status, method, retryable):
    shop.respond = lambda _: Answer({"error": "sold out"}, status)
    with pytest.raises(ToolError, match=f"{status}.*sold out") as caught:
        await call({"http": {"url": URL, "method": method}})
    assert caught.value.retryable is retryable


@pytest.mark.parametrize("answer", [None, Answer(status=500), Answer(status=504)])
async def test_request_that_may_have_been_acted_on_has_an_unknown_outcome(call, shop, answer):
    shop.respond = lambda _: answer
    with pytest.raises(Interrupted):
        await call({"http": {"url": URL}})
    assert shop.count == 1


@pytest.mark.parametrize(
    "answer", [Answer(b"x" * 9 * 2**20), Answer(b"plain", headers={"Content-Encoding": "gzip"})]
)
async def test_success_that_cannot_be_read_is_no_failure(call, shop, answer):
    shop.respond = lambda _: answer
    with pytest.raises(UnreadableResult):
        await call({"http": {"url": URL}})


@pytest.mark.parametrize("is_blocked", [True, False])
async def test_redirect_that_leads_nowhere_is_no_reason_to_act_again(call, shop, is_blocked):
    shop.respond = lambda _: Answer(status=303, headers={"Location": shop.url * is_blocked + "/a"})
    with pytest.raises(Interrupted, match="redirect"):
        await call({"http": {"url": URL}})


async def test_answer_in_a_charset_that_is_none_is_read_as_utf8(call, shop):
    shop.respond = lambda _: Answer(b"paid", headers={"Content-Type": "text/plain; charset=hex"})
    assert await call({"http": {"url": URL}}) == "paid"


async def test_attempt_from_when_a_post_was_repeatable_is_the_last(call, shop, step, vault):
    async def events_about(*_):
        return []  # the first attempt lost its worker, so no failure was logged

    step.attempt, vault.events_about = 2, events_about
    with pytest.raises(Interrupted, match="earlier attempt"):
        await call({"http": {"url": URL}})
    assert shop.count == 0


async def test_private_address_is_refused(call, shop):
    with pytest.raises(Blocked):
        await call({"http": {"url": shop.url}})


@pytest.mark.parametrize("status", [404, 429])
async def test_failure_to_fetch_a_receipt_is_no_reason_to_act_again(call, shop, status):
    onward = Answer(status=303, headers={"Location": "/receipt"})
    shop.respond = lambda got: onward if got.method == "POST" else Answer(status=status)
    with pytest.raises(Interrupted, match=str(status)):
        await call({"http": {"url": URL}, "confirm": True})


async def test_json_may_begin_with_a_byte_order_mark(call, shop):
    shop.respond = lambda _: Answer('{"ticket": 1}'.encode("utf-8-sig"))
    assert await call({"http": {"url": URL}}) == {"ticket": 1}


@pytest.mark.parametrize("status", [408, 429])
async def test_request_that_was_not_taken_waits_until_the_date_given(call, shop, status):
    until = formatdate(time.time() + 50, usegmt=True)
    shop.respond = lambda _: Answer(status=status, headers={"Retry-After": until})
    with pytest.raises(ToolError) as raised:
        await call({"http": {"url": URL}, "repeatable": False})
    assert raised.value.retryable
    assert 0 < raised.value.retry_after <= 50
