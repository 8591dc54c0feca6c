"""Tenants' secrets, encrypted with a key that the database never sees."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from highway_engine.core.errors import Conflict, NotFound
from highway_engine.core.limits import check_name
from highway_engine.core.values import encode
from highway_engine.store.database.pool import Database

_NONCE_BYTES = 12

_PUT = """
insert into secrets (tenant_id, name, ciphertext) values ($1, $2, $3)
on conflict (tenant_id, name) do update set ciphertext = excluded.ciphertext
"""

_VALUES = """
select name, ciphertext from secrets
where tenant_id = $1 and octet_length(ciphertext) < 16384 order by name limit 1000
"""


class Secrets:
    """Each ciphertext is bound to its tenant and name, so it is useless in any other row."""

    def __init__(self, db: Database, key: Callable[[], str]) -> None:
        self._db = db
        self._key = key

    @cached_property
    def _cipher(self) -> AESGCM:
        return AESGCM(hashlib.sha256(self._key().encode()).digest())

    def encrypt(self, text: bytes, context: list[str]) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, text, encode(context))

    def decrypt(self, ciphertext: bytes, context: list[str]) -> bytes:
        try:
            return self._cipher.decrypt(
                ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:], encode(context)
            )
        except InvalidTag:
            raise Conflict(
                f"Secret '{context[-1]}' was stored with another key. Give every process the same "
                "HWE_SECRET_KEY."
            ) from None

    async def put(self, tenant_id: str, name: str, value: str) -> None:
        check_name("A secret's name", name)
        await self._db.fetch(_PUT, tenant_id, name, self.encrypt(value.encode(), [tenant_id, name]))

    async def get(self, tenant_id: str, name: str) -> str:
        sql = "select ciphertext from secrets where tenant_id = $1 and name = $2"
        ciphertext = await self._db.fetchval(sql, tenant_id, name)
        if ciphertext is None:
            raise NotFound(f"There is no secret named '{name}'. `hwe secrets set` stores one.")
        return self.decrypt(ciphertext, [tenant_id, name]).decode()

    async def values(self, tenant_id: str) -> list[str]:
        """The values of the tenant's secrets, but for those that were stored with another key."""
        values = []
        for row in await self._db.fetch(_VALUES, tenant_id):
            with suppress(Conflict):
                values.append(self.decrypt(row["ciphertext"], [tenant_id, row["name"]]).decode())
        return values

    async def delete(self, tenant_id: str, name: str) -> bool:
        sql = "delete from secrets where tenant_id = $1 and name = $2 returning true"
        return bool(await self._db.fetchval(sql, tenant_id, name))

    async def names(self, tenant_id: str) -> list[str]:
        sql = "select name from secrets where tenant_id = $1 order by name"
        return [row["name"] for row in await self._db.fetch(sql, tenant_id)]
