"""Who a key or an access token stands for. The answer is cached until `CREDENTIALS` is bumped."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, literal, null, select

from tapeline.access.accounts import Accounts
from tapeline.access.keys import CREDENTIALS, secret_hash
from tapeline.core.caller import LOCAL, LOCAL_OWNER, Caller
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.times import LATEST_MS
from tapeline.store.database import Database
from tapeline.store.tables.access import access_tokens, accounts, api_keys, grants

TOKEN_PREFIX = "tl_oat_"
_MOST_CACHED = 50_000
_STANDING = (accounts.c.plan, accounts.c.waitlisted)
_KEYS: Select[Any] = (
    select(api_keys.c.id, api_keys.c.account, api_keys.c.scopes, *_STANDING)
    .add_columns(null().label("client_id"), literal("").label("resource"))
    .add_columns(literal(LATEST_MS).label("expires_ms"))
    .join_from(api_keys, accounts)
    .where(api_keys.c.revoked_ms.is_(None))
)
_GRANTS: Select[Any] = (
    select(grants.c.id, grants.c.account, grants.c.client_id, grants.c.resource, *_STANDING)
    .join_from(grants, accounts)
    .where(grants.c.revoked_ms.is_(None))
)
_BY_KEY = _KEYS.where(api_keys.c.secret_hash == bindparam("digest"))
_BY_TOKEN = (
    _GRANTS.add_columns(access_tokens.c.scopes, access_tokens.c.expires_ms)
    .join(access_tokens)
    .where(access_tokens.c.secret_hash == bindparam("digest"))
)
_BY_CONNECTION = (
    _KEYS.where(api_keys.c.id == bindparam("id")),
    _GRANTS.add_columns(grants.c.scopes, grants.c.expires_ms).where(grants.c.id == bindparam("id")),
)


class Credential(NamedTuple):
    caller: Caller
    resource: str
    """The URL under which it may be used; empty for anywhere."""
    expires_ms: int


class Credentials:
    def __init__(self, database: Database, clock: Clock, accounts: Accounts) -> None:
        self._database, self._clock, self._accounts = database, clock, accounts
        self._known: dict[str, Credential] = {}
        database.changes.watch(CREDENTIALS, self._forget)

    async def authenticate(self, secret: str) -> Credential | None:
        """None if it is unknown, expired or revoked. An account that may not come in is refused."""
        self._database.changes.check()  # What another process revoked stops working at once.
        digest, known = secret_hash(secret), self._known
        credential = known.get(digest)
        if credential is None:
            find = _BY_TOKEN if secret.startswith(TOKEN_PREFIX) else _BY_KEY
            if (credential := await self._load([find], digest=digest)) is None:
                return None
            if len(known) >= _MOST_CACHED:
                known.clear()
            known[digest] = credential
        return credential if self._clock.now_ms() < credential.expires_ms else None

    async def current(self, connection: str) -> Caller | None:
        """The caller that a key's or a grant's id stands for now; None if it is no longer good."""
        if connection == LOCAL:
            return LOCAL_OWNER
        try:
            credential = await self._load(_BY_CONNECTION, id=connection)
        except TapelineError as error:
            if error.status != 403:
                raise
            return None
        is_good = credential and self._clock.now_ms() < credential.expires_ms
        return credential.caller if credential and is_good else None

    async def is_current(self, caller: Caller) -> bool:
        """False after a change of plan too, so that a stream is opened anew under its limits."""
        now = await self.current(caller.connection)
        return now is not None and now.plan is caller.plan

    async def _load(self, finds: Sequence[Select[Any]], **given: str) -> Credential | None:
        rows = await self._database.read(
            lambda db: [r for f in finds for r in db.execute(f, given)]
        )
        for row in rows:
            plan, is_app = self._accounts.admit(row.account, row), row.client_id is not None
            caller = Caller(row.account, row.id, frozenset(row.scopes), plan, is_app)
            return Credential(caller, row.resource, row.expires_ms)
        return None

    def _forget(self) -> None:
        # A new dict, so that a check that is under way fills the old one.
        self._known = {}
