"""What a file is taken for."""

from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.core.errors import InvalidInput
from highway_engine.store.files.media import describe_file
from tests.files.samples import PDF, png

WESTERN = "name;city\r\nRenée Müller;Zürich\r\nJosé Núñez;São Paulo\r\nFrançois;20 €\r\n"


def describe(content, content_type="", name=""):
    return describe_file(BytesIO(content), content_type, name)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((WESTERN, each) for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        ("It didn\u2019t arrive, and cost £20.", "cp1252"),
        ("Zażółć gęślą jaźń, proszę o zwrot pieniędzy za zamówienie.", "cp1250"),
        ("Здравствуйте, мой заказ не пришёл. Верните деньги, пожалуйста.", "cp1251"),
        ("こんにちは、注文した商品が届きません。返金をお願いします。", "cp932"),
        ("a" * 2**21 + "é", "utf-8"),
        ("a" + "語" * 2**19, "utf-8"),
    ],
    ids=lambda value: value[:9],
)
@pytest.mark.parametrize("media_type", ["application/vnd.ms-excel", "text/csv"])
def test_text_is_read_in_its_encoding_and_never_by_a_guess(text, encoding, media_type):
    content = text.encode(encoding)
    if not encoding.startswith("utf-8"):
        with pytest.raises(InvalidInput, match="name its encoding"):
            describe(content, media_type, "ORDERS.CSV")
        media_type += f"; charset={encoding}"
    found = describe(content, media_type, "ORDERS.CSV")
    assert found.media_type == "text/csv"
    assert content.decode(found.charset).removeprefix("\ufeff") == text


@pytest.mark.parametrize(
    ("content", "content_type", "name", "expected"),
    [
        (b"\xff\xd8\xff\xe0JFIF", "image/png", "photo.png", ("image/jpeg", "photo.png", None)),
        (png(), "application/x-www-form-urlencoded", "", ("image/png", "file.png", None)),
        (PDF, "text/plain", "../../a.txt", ("application/pdf", "a.txt", None)),
        (b"PK\3\4\0\0", "", "a.zip", ("application/zip", "a.zip", None)),
        (b"x = 1\n", "", "Makefile", ("text/plain", "Makefile", "utf-8")),
        (b"{}", "Application/JSON", "a", ("application/json", "a", "utf-8")),
    ],
    ids=range(6),
)
def test_the_content_counts_for_more_than_its_label(content, content_type, name, expected):
    assert describe(content, content_type, name) == expected


@given(
    st.binary(min_size=1) | st.text(min_size=1).map(str.encode),
    st.sampled_from(["", "text/plain", "text/plain; charset="]),
    st.text(max_size=8) | st.sampled_from(["utf-7", "hex", "unicode_escape", "utf-16"]),
    st.text(),
)
def test_any_upload_is_refused_or_can_be_shown(content, content_type, suffix, name):
    try:
        found = describe(content, content_type + suffix, name)
    except InvalidInput:
        return
    assert found.name.isprintable()
    assert found.name
    if found.charset:
        content.decode(found.charset, "replace").encode()
