import json
import shlex
from urllib.parse import quote, quote_plus

import httpx2
import pytest

from highway_engine.core.errors import MAX_MESSAGE_LENGTH, conceal_secrets, describe
from highway_engine.core.redaction import Secret, redact, redact_message, remember

SECRET = "Zq7x/W9 'k\"P+é\\=&\nZq7x"


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        ascii,
        json.dumps,
        shlex.quote,
        quote,
        quote_plus,
        lambda text: quote(quote(text, safe="")),
        lambda text: repr(text.encode()),
        lambda text: repr(KeyError(repr(text))),
        lambda text: quote(json.dumps({"key": text})),
        lambda text: str(httpx2.URL("https://shop.test", params={"key": text})),
    ],
)
def test_a_secret_is_found_however_it_is_spelt(spell):
    shown = redact(f"Refused {spell(SECRET)}.", [Secret(SECRET)])
    assert "[secret]" in shown
    assert "zq7x" not in shown.lower()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://app:hunter2@db:5432/shop", "postgres://app:[secret]@db:5432/shop"),
        ("'redis://:1234@cache'", "'redis://:[secret]@cache'"),
        ("smtp://a@b.test:p@s:s@mail", "smtp://a@b.test:[secret]@mail"),
        ("amqp://app:p/a#s?s@queue/", "amqp://app:[secret]@queue/"),
        ("mysql://db/shop?user=a&password=b&x=1", "mysql://db/shop?user=a&password=[secret]&x=1"),
        ("https://shop.test:8443/@ann?to=a@b.test", None),
        ("ssh://git@host.test:22/a and http://[::1]:80/@a", None),
    ],
)
def test_a_urls_password_is_taken_out_of_a_message(text, shown):
    assert redact_message(text, []) == (shown or text)


def test_the_password_of_a_secret_url_is_a_secret_by_itself():
    url = Secret("postgres://app:hunter%402@db/shop")
    assert redact_message("Wrong password hunter@2", [url]) == "Wrong password [secret]"
    assert redact("Zq7xW9kPZq7x", [Secret("postgres://app:Zq7xW9kPZq7x@db")]) == "[secret]"


def test_a_result_keeps_the_ordinary_words_of_a_secret_url():
    read = [Secret("postgres://postgres:postgres@db"), Secret("redis://:1234@cache")]
    result = {"title": "Postgres in Action", "price": 1234, "next": "/v1/orders?page=2"}
    assert redact(result, [*read, Secret("https://a.test/v1/orders").unmistakable]) == result


def test_a_short_secret_counts_only_as_a_whole_word():
    assert redact(["pin=4821", "148210", 4821], [Secret("4821")]) == [
        "pin=[secret]",
        "148210",
        "[secret]",
    ]


def test_an_error_loses_its_own_tenants_secrets_before_it_is_cut():
    remember("first", "Zq7xW9kP")
    error = ValueError("." * (MAX_MESSAGE_LENGTH - 4) + "Zq7xW9kP")
    conceal_secrets(error, "first")
    assert describe(error)["message"].endswith(".[sec")
    conceal_secrets(error, "second")  # or a tenant could test guesses at another's
    assert describe(error)["message"].endswith(".Zq7x")
