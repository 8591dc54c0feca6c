"""The shop's own data, in SQLite: customers, orders and help articles. It moves no money."""

import hashlib
import hmac
import os
import re
import secrets
import sqlite3
from contextlib import closing
from typing import Any, Self

from highway_engine import NonRetryable

SCHEMA = """
create table if not exists customers (id text primary key, name, plan, salt, password_hash);
create table if not exists sessions (hash text primary key, customer_id);
create table if not exists orders (id text primary key, customer_id, item, total, refunded);
create virtual table if not exists articles using fts5 (title, text, tokenize = porter);
"""
SAMPLE_PASSWORD = "tutorial"
SAMPLE_CUSTOMERS = [("ada", "Ada", "gold"), ("bob", "Bob", "free")]
SAMPLE_ORDERS = [
    ("A17", "ada", "Kettle", 35),
    ("A18", "ada", "Espresso machine", 240),
    ("B52", "bob", "Desk lamp", 59),
]
SAMPLE_ARTICLES = [
    ("Returns", "Return an unused item within 30 days, or 60 on the gold plan, for a refund."),
    ("Damaged items", "If an item arrives broken, send a photo of it. You need not return it."),
    ("Delivery", "Parcels take three to five working days. Shipping is free on the gold plan."),
    ("Descaling", "Descale a kettle or an espresso machine monthly, with diluted citric acid."),
]

Row = dict[str, Any]


class Shop:
    def __init__(self, path: str) -> None:
        self._path = path

    @classmethod
    def open(cls, path: str | None = None) -> Self:
        """Makes the file, with the sample data, if it is new."""
        shop = cls(path or os.environ.get("SHOP_DATABASE", "shop.db"))
        with closing(sqlite3.connect(shop._path)) as db, db:
            db.executescript(f"begin immediate; {SCHEMA}")
            if not db.execute("select 1 from customers").fetchone():
                for customer in SAMPLE_CUSTOMERS:
                    salt = secrets.token_bytes(16)
                    row = *customer, salt, _hash(SAMPLE_PASSWORD, salt)
                    db.execute("insert into customers values (?, ?, ?, ?, ?)", row)
                db.executemany("insert into orders values (?, ?, ?, ?, null)", SAMPLE_ORDERS)
                db.executemany("insert into articles values (?, ?)", SAMPLE_ARTICLES)
        return shop

    def orders(self, customer_id: str) -> list[Row]:
        sql = "select id, item, total, refunded from orders where customer_id = ?"
        return self._run(sql, customer_id)

    def refund(self, customer_id: str, order_id: str, amount: int) -> Row:
        """An order has one refund, so a large one cannot be split into small ones."""
        sql = """update orders set refunded = ?3
            where customer_id = ?1 and id = ?2 and refunded is null and ?3 between 1 and total
            returning id, item, refunded"""
        for order in self._run(sql, customer_id, order_id, amount):
            return order
        raise NonRetryable(f"The customer has no order {order_id} with ${amount} to refund.")

    def search_articles(self, question: str) -> list[Row]:
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question)) or '""'
        sql = "select title, text from articles(?) order by rank limit 2"
        return self._run(sql, any_word)

    def log_in(self, customer_id: str, password: str) -> str | None:
        """A new session, if the password is right."""
        for customer in self._run("select * from customers where id = ?", customer_id):
            if hmac.compare_digest(_hash(password, customer["salt"]), customer["password_hash"]):
                session = secrets.token_urlsafe()
                self._run("insert into sessions values (?, ?)", _digest(session), customer_id)
                return session
        return None

    def log_out(self, session: str) -> None:
        self._run("delete from sessions where hash = ?", _digest(session))

    def customer_of(self, session: str) -> Row | None:
        sql = "select id, name, plan from customers join sessions on id = customer_id and hash = ?"
        return next(iter(self._run(sql, _digest(session))), None)

    def _run(self, sql: str, *values: object) -> list[Row]:
        with closing(sqlite3.connect(self._path)) as db, db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(sql, values)]


def _hash(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=1)


def _digest(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()
