"""Apps that are connected through OAuth, and the one-time codes that sign a person in."""

from typing import Any

from pydantic import Field

from tapeline.access.grants import Grants
from tapeline.core.caller import Scope
from tapeline.core.errors import TapelineError
from tapeline.operations.arguments import Paged
from tapeline.operations.catalogue.keys import OfAccount
from tapeline.operations.registry import Call, operation


class NewCode(OfAccount):
    scopes: list[Scope] | None = Field(
        None, min_length=1, max_length=50, description="The caller's own unless given"
    )


class AppList(OfAccount, Paged):
    pass


class OneApp(OfAccount):
    app_id: str = Field(max_length=100, description="Its id or its name")


@operation(
    route="POST /v1/auth/codes",
    scope=(),
    effect="create",
    for_apps=False,
    secret_keys=("code",),
    example={},
)
async def create_sign_in_code(call: Call, args: NewCode) -> dict[str, Any]:
    """A code that signs in once, within 10 minutes, on the consent page or the web page."""
    scopes = frozenset(args.scopes or call.caller.scopes)
    if lacking := sorted(scopes - call.caller.scopes):
        message = f"A code cannot have a scope that its maker lacks: {', '.join(lacking)}."
        raise TapelineError("forbidden_scope", message, scopes=lacking)
    return await call.parts[Grants].new_sign_in_code(call.caller, args.whose(call), scopes)


# Not metered, so that an app that has used up the plan's requests can still be cut off.
@operation(route="GET /v1/apps", scope=(), for_apps=False, metered=False, example={})
async def list_apps(call: Call, args: AppList) -> dict[str, Any]:
    """Connected apps, web sessions and unused codes that have no scope beyond the caller's."""
    apps = await call.parts[Grants].listed(call.caller, args.whose(call))
    return args.answer("data", args.page(apps), len(apps))


@operation(
    route="DELETE /v1/apps/{app_id}",
    scope=(),
    effect="destroy",
    for_apps=False,
    metered=False,
    example={"app_id": "{create_sign_in_code.id}"},
)
async def revoke_app(call: Call, args: OneApp) -> dict[str, Any]:
    """End an app's access, a web session or an unused code, at once and in every process."""
    revoked = await call.parts[Grants].revoke(call.caller, args.whose(call), args.app_id)
    return {"id": revoked, "revoked": True}
