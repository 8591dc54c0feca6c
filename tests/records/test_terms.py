import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.store.search.indexer import TITLE_LENGTH, title_of
from highway_engine.store.search.terms import terms_to_find, terms_to_index

FOUND = [
    ("Un CAFÉ, s'il vous plaît", "cafe plaît"),
    (unicodedata.normalize("NFD", "Tiếng Việt đẹp"), "VIỆT dep"),
    ("Die Straße ist zu", "STRASSE"),
    ("Где моя ПОСЫЛКА? Ещё жду", "посылка еще"),
    ("Η ΟΔΟΣ είναι κλειστή", "οδός"),  # noqa: RUF001
    ("İSTANBUL'a gidiyorum", "istanbul"),
    ("Işık kapalı", "IŞIK KAPALI"),  # noqa: RUF001
    ("Łódź", "lodz"),
    ("我想申请退款谢谢", "退款"),
    ("我的猫病了", "猫"),
    ("iPhone15を東京都で買いました", "東京都 IPHONE15"),
    ("ｶﾞｲﾄﾞブック", "ガイド"),
    ("서울에서 환불을 받고 싶어요", "환불"),
    ("ฉันต้องการคืนเงินค่าสินค้า", "คืนเงิน"),
    ("मुझे रिफंड चाहिए", "रिफंड"),
    ("مَرْحَبًا بِكُم", "مرحبا"),
    ("שָׁלוֹם", "שלום"),
    ("Mail ada@example.com about order #A-1042.", "ada@example.com a-1042"),
    ("کتاب\u200cهای علی", "كتاب علي"),  # noqa: RUF001
    ("Kettle™ №5", "kettle 5"),
    ("nul\0byte", "byte"),
    ("pizza🍕time", "🍕"),
]
NOT_FOUND = [
    ("category", "cat"),
    ("東京から京都へ", "東京都"),
    ("款退", "退款"),
    ("काम", "कम"),
    ("ข้าว", "ขาว"),
    ("がっこう", "かっこう"),
]


def matches(text, query):
    wanted = terms_to_find(query)
    return bool(wanted) and set(wanted) <= set(terms_to_index(text))


@pytest.mark.parametrize(("text", "query"), FOUND)
def test_a_word_is_found(text, query):
    assert matches(text, query)


@pytest.mark.parametrize(("text", "query"), NOT_FOUND)
def test_another_word_is_not(text, query):
    assert not matches(text, query)


@given(st.text(), st.text(), st.text())
def test_any_words_of_a_text_find_it_in_any_case(before, words, after):
    for query in (words, words.upper(), words.lower()):
        assert set(terms_to_find(query)) <= set(terms_to_index(f"{before} {words} {after}"))


@given(st.text())
def test_terms_and_titles_can_be_stored(text):
    assert all(term.split() == [term] and "\0" not in term for term in terms_to_index(text))
    title = title_of(text * 20) or ""
    assert len(title) <= TITLE_LENGTH
    assert not {"\0", "\n"} & set(title)
