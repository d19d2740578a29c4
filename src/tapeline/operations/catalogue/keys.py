"""API keys. Managing them takes a credential with every scope."""

from typing import Annotated, Any

from pydantic import Field

from tapeline.access.keys import Keys
from tapeline.core.caller import OWNER, SCOPES, Scope
from tapeline.core.errors import TapelineError
from tapeline.operations.arguments import Arguments, Paged
from tapeline.operations.registry import Call, operation

AccountName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,62}$")]


class OfAccount(Arguments):
    account: Annotated[AccountName | None, Field(description="For the owner: whose")] = None

    def whose(self, call: Call) -> str:
        caller = call.caller
        is_operator = caller.account == OWNER and not caller.is_app and caller.scopes >= {*SCOPES}
        if self.account not in (None, call.account) and not is_operator:
            raise TapelineError("forbidden", "Only the owner acts for another account.")
        return self.account or call.account


class NewKey(OfAccount):
    name: str = Field(min_length=1, max_length=100)
    scopes: list[Scope] = Field(list(SCOPES), min_length=1, max_length=50)


class KeyList(OfAccount, Paged):
    pass


class OneKey(OfAccount):
    key_id: str = Field(max_length=100, description="Its id or its name")


@operation(
    route="POST /v1/keys",
    scope=SCOPES,
    effect="create",
    for_apps=False,
    secret_keys=("key",),
    example={"name": "laptop", "scopes": ["market:read"]},
)
async def create_key(call: Call, args: NewKey) -> dict[str, Any]:
    """Make an API key. Its secret is shown this once."""
    return await call.parts[Keys].create(args.whose(call), args.name, args.scopes)


@operation(route="GET /v1/keys", scope=SCOPES, for_apps=False, metered=False, example={})
async def list_keys(call: Call, args: KeyList) -> dict[str, Any]:
    """The account's keys, without their secrets."""
    keys = await call.parts[Keys].listed(args.whose(call))
    return args.answer("data", args.page(keys), len(keys))


@operation(
    route="DELETE /v1/keys/{key_id}",
    scope=SCOPES,
    effect="destroy",
    for_apps=False,
    metered=False,
    example={"key_id": "{create_key.id}"},
)
async def revoke_key(call: Call, args: OneKey) -> dict[str, Any]:
    """Revoke a key and the apps that it approved, at once and in every process."""
    return {"id": await call.parts[Keys].revoke(args.whose(call), args.key_id), "revoked": True}
