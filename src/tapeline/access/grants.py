"""What a person has let an app do: from a one-time code, through its tokens, to its revocation.

A sign-in code from the command line is a grant too, one with no app yet. It is spent either on
the consent page, to approve an app, or by the server's own web page, to become its session.
"""

import re
import secrets
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from tapeline.access.accounts import Accounts
from tapeline.access.credentials import TOKEN_PREFIX
from tapeline.access.keys import CREDENTIALS, KEY_PREFIX, secret_hash
from tapeline.core.caller import LOCAL, Caller
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, iso
from tapeline.store.changes import bump
from tapeline.store.database import Database, upsert
from tapeline.store.tables.access import access_tokens, accounts, api_keys, grants, lock_account

REFRESH_PREFIX = "tl_ort_"
SIGN_IN_CODE_MS = 10 * MINUTE_MS
AUTHORIZATION_CODE_MS = 5 * MINUTE_MS
ACCESS_TOKEN_MS = HOUR_MS
IDLE_GRANT_MS = 90 * DAY_MS
SESSION_MS = 7 * DAY_MS
MOST_GRANTS = 200
_TOKENS_KEPT = 5
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # No I, O, 0 or 1, which are misread.


class App(NamedTuple):
    """An authorization request that has passed every check but the person's."""

    client_id: str
    name: str
    resource: str
    request: Mapping[str, str]
    """Its `redirect_uri` and `code_challenge`."""


class Tokens(NamedTuple):
    access: str
    refresh: str
    scopes: list[str]


class Grants:
    def __init__(self, database: Database, clock: Clock, accounts: Accounts) -> None:
        self._database, self._clock, self._accounts = database, clock, accounts

    async def new_sign_in_code(
        self, caller: Caller, account: str, scopes: Collection[str]
    ) -> dict[str, Any]:
        code = "-".join("".join(secrets.choice(_CODE_LETTERS) for _ in range(4)) for _ in range(4))

        def work(connection: Connection) -> Any:
            now_ms = self._clock.now_ms()
            # On a new data folder, the owner has no row yet.
            own = upsert(connection, accounts).values(name=caller.account, created_ms=now_ms)
            connection.execute(own.on_conflict_do_nothing())
            self._accounts.find(connection, account)
            for name in sorted({account, caller.account}):
                lock_account(connection, name)
            key_id = self._key_behind(connection, caller)
            page = App("", "Web page", "", {})
            return self._add(connection, account, key_id, page, scopes, _plain(code))

        grant = await self._database.write(work)
        return _shown(grant) | {"code": code}

    async def approve(self, proof: str, app: App, scopes: Collection[str]) -> str | None:
        """The app's authorization code; None unless `proof` is a good key or sign-in code."""
        code = secrets.token_urlsafe(32)

        def work(connection: Connection) -> str | None:
            if (holder := self._spend(connection, proof)) is None:
                return None
            if not (granted := set(scopes).intersection(holder.scopes)):
                raise TapelineError(
                    "forbidden_scope",
                    f"That key or code has none of these scopes, only {', '.join(holder.scopes)}.",
                )
            self._add(connection, holder.account, holder.key_id, app, granted, code)
            return code

        return await self._database.write(work)

    async def open_session(self, sign_in_code: str) -> dict[str, Any] | None:
        def work(connection: Connection) -> dict[str, Any] | None:
            now_ms = self._clock.now_ms()
            issue = update(grants).where(self._is_sign_in_code(sign_in_code)).returning(grants)
            grant = connection.execute(
                issue.values(code_hash=None, issued_ms=now_ms, expires_ms=now_ms + SESSION_MS)
            ).first()
            if grant is None:
                return None
            self._admit(connection, grant.account)
            token = _add_token(connection, grant.id, grant.scopes, grant.expires_ms)
            return _shown(grant) | {"token": token}

        return await self._database.write(work)

    async def of_code(self, code: str) -> Any:
        return await self._find(grants.c.code_hash == secret_hash(code))

    async def of_refresh_token(self, token: str) -> Any:
        """Also of one that has been replaced, so that `rotate` sees it being used again."""
        return await self._find(grants.c.family_hash == secret_hash(_family(token)))

    async def of_access_token(self, token: str) -> Any:
        holder = select(access_tokens.c.grant_id).filter_by(secret_hash=secret_hash(token))
        return await self._find(grants.c.id.in_(holder))

    async def redeem(self, grant: Any) -> Tokens | None:
        """The first tokens. A code that comes twice was stolen, and ends the grant."""
        family = REFRESH_PREFIX + secrets.token_hex(16)
        return await self._issue(grant, grants.c.issued_ms.is_(None), family, grant.scopes)

    async def rotate(self, grant: Any, token: str, scopes: Collection[str]) -> Tokens | None:
        """New tokens for the newest refresh token. An older one ends the grant."""
        is_newest = grants.c.refresh_hash == secret_hash(token)
        return await self._issue(grant, is_newest, _family(token), scopes)

    async def end(self, grant_id: str) -> None:
        await self._database.write(lambda db: self._end(db, grant_id))

    async def listed(self, caller: Caller, account: str) -> list[dict[str, Any]]:
        """Those that the caller's own scopes cover."""
        find = select(grants).where(grants.c.account == account, self._is_live())
        find = find.order_by(grants.c.created_ms, grants.c.id)
        found = await self._database.read(lambda db: db.execute(find).all())
        return [_shown(grant) for grant in found if caller.scopes.issuperset(grant.scopes)]

    async def revoke(self, caller: Caller, account: str, id_or_name: str) -> str:
        listed = await self.listed(caller, account)
        # An app picks its own name, which must not hide another's id.
        ids = [app["id"] for app in listed if app["id"] == id_or_name]
        ids = ids or [app["id"] for app in listed if app["name"] == id_or_name]
        if not ids:
            raise TapelineError("not_found", f"No connected app {quoted(id_or_name)}.")
        if len(ids) > 1:
            message = f"Several apps have that name. Use an id: {', '.join(ids)}."
            raise TapelineError("conflict", message)
        await self.end(ids[0])
        return str(ids[0])

    def _is_live(self) -> ColumnElement[bool]:
        return grants.c.revoked_ms.is_(None) & (grants.c.expires_ms > self._clock.now_ms())

    def _is_sign_in_code(self, code: str) -> ColumnElement[bool]:
        is_this = grants.c.code_hash == secret_hash(_plain(code))
        return is_this & grants.c.client_id.is_(None) & self._is_live()

    async def _find(self, which: ColumnElement[bool]) -> Any:
        find = select(grants).where(which, self._is_live())
        return await self._database.read(lambda db: db.execute(find).first())

    def _admit(self, connection: Connection, account: str) -> None:
        self._accounts.admit(account, self._accounts.find(connection, account))

    def _key_behind(self, connection: Connection, caller: Caller) -> str | None:
        """Looked up again, so that a credential that is just being revoked leaves no code."""
        if caller.connection == LOCAL:
            return None
        key = select(api_keys.c.id).filter_by(id=caller.connection, revoked_ms=None)
        session = select(grants.c.key_id).filter_by(id=caller.connection, revoked_ms=None)
        if found := connection.execute(key.union(session)).first():
            return found[0] and str(found[0])
        raise TapelineError("unauthorized", "The credential has been revoked.")

    def _spend(self, connection: Connection, proof: str) -> Any:
        """The account, key and scopes behind a key or a sign-in code."""
        find = select(grants.c.account, grants.c.key_id, grants.c.scopes)
        find = find.where(self._is_sign_in_code(proof))
        if proof.startswith(KEY_PREFIX):
            find = select(api_keys.c.account, api_keys.c.id.label("key_id"), api_keys.c.scopes)
            find = find.filter_by(secret_hash=secret_hash(proof), revoked_ms=None)
        if holder := connection.execute(find).first():
            lock_account(connection, holder.account)
            self._admit(connection, holder.account)
            holder = connection.execute(find).first()  # Unless it was just revoked or spent.
            connection.execute(delete(grants).where(self._is_sign_in_code(proof)))
        return holder

    def _add(
        self,
        connection: Connection,
        account: str,
        key_id: str | None,
        app: App,
        scopes: Collection[str],
        code: str,
    ) -> Any:
        of_account, now_ms = grants.c.account == account, self._clock.now_ms()
        # Ended ones stay a while, as they keep their app's registration for its next sign-in.
        ended = select(grants.c.id).where(of_account, ~self._is_live())
        surplus = ended.order_by(grants.c.created_ms.desc()).offset(MOST_GRANTS)
        connection.execute(delete(grants).where(grants.c.id.in_(surplus)))
        live = connection.scalars(select(grants.c.id).where(of_account, self._is_live())).all()
        if len(live) >= MOST_GRANTS:
            raise TapelineError(
                "conflict",
                f"The account has {MOST_GRANTS} connected apps, sessions and unused codes. "
                "Revoke one first: `tapeline apps list`.",
            )
        grant = insert(grants).values(
            id=f"app_{secrets.token_hex(6)}",
            account=account,
            key_id=key_id,
            client_id=app.client_id or None,
            name=app.name,
            scopes=sorted(set(scopes)),
            resource=app.resource,
            request=dict(app.request),
            code_hash=secret_hash(code),
            created_ms=now_ms,
            expires_ms=now_ms + (AUTHORIZATION_CODE_MS if app.client_id else SIGN_IN_CODE_MS),
        )
        return connection.execute(grant.returning(grants)).one()

    async def _issue(
        self, grant: Any, is_first_use: ColumnElement[bool], family: str, scopes: Collection[str]
    ) -> Tokens | None:
        refresh = f"{family}_{secrets.token_hex(32)}"

        def work(connection: Connection) -> Tokens | None:
            now_ms = self._clock.now_ms()
            issue = update(grants).where(grants.c.id == grant.id, self._is_live(), is_first_use)
            issue = issue.values(
                family_hash=secret_hash(family),
                refresh_hash=secret_hash(refresh),
                issued_ms=now_ms,
                expires_ms=now_ms + IDLE_GRANT_MS,
            )
            if not connection.execute(issue).rowcount:
                self._end(connection, grant.id)
                return None
            access = _add_token(connection, grant.id, scopes, now_ms + ACCESS_TOKEN_MS)
            return Tokens(access, refresh, sorted(scopes))

        return await self._database.write(work)

    def _end(self, connection: Connection, grant_id: str) -> None:
        revoke = update(grants).filter_by(id=grant_id, revoked_ms=None)
        if connection.execute(revoke.values(revoked_ms=self._clock.now_ms())).rowcount:
            connection.execute(delete(access_tokens).filter_by(grant_id=grant_id))
            bump(connection, CREDENTIALS)


def _add_token(
    connection: Connection, grant_id: str, scopes: Collection[str], expires_ms: int
) -> str:
    """The last few stay good, for calls that were sent while the app refreshed."""
    earlier = select(access_tokens.c.secret_hash).filter_by(grant_id=grant_id)
    surplus = earlier.order_by(access_tokens.c.expires_ms.desc()).offset(_TOKENS_KEPT - 1)
    connection.execute(delete(access_tokens).where(access_tokens.c.secret_hash.in_(surplus)))
    token = TOKEN_PREFIX + secrets.token_hex(32)
    connection.execute(
        insert(access_tokens).values(
            secret_hash=secret_hash(token),
            grant_id=grant_id,
            scopes=sorted(scopes),
            expires_ms=expires_ms,
        )
    )
    return token


def _plain(sign_in_code: str) -> str:
    return re.sub(r"[\W_]", "", sign_in_code).upper()


def _family(refresh_token: str) -> str:
    return refresh_token.rpartition("_")[0]


def _shown(grant: Any) -> dict[str, Any]:
    unused = "unused_code" if grant.issued_ms is None else "session"
    return {
        "id": grant.id,
        "name": "Sign-in code" if not grant.client_id and grant.issued_ms is None else grant.name,
        "kind": "app" if grant.client_id else unused,
        "account": grant.account,
        "scopes": grant.scopes,
        "redirect_uri": grant.request.get("redirect_uri"),
        "resource": grant.resource or None,
        "approved_with": grant.key_id,
        "created_at": iso(grant.created_ms),
        "refreshed_at": grant.issued_ms and iso(grant.issued_ms),
        "expires_at": iso(grant.expires_ms),
    }
