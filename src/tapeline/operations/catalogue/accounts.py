"""Accounts and their plans: the owner's to manage, and each caller's to look up."""

from dataclasses import asdict
from typing import Any

from pydantic import Field

from tapeline.access.accounts import Accounts
from tapeline.access.meter import Meter
from tapeline.access.places import Places
from tapeline.core.caller import OWNER, SCOPES
from tapeline.core.errors import TapelineError
from tapeline.core.plans import Plan
from tapeline.operations.arguments import Arguments, Paged
from tapeline.operations.catalogue.keys import AccountName, OfAccount
from tapeline.operations.registry import Call, operation


class AccountChange(Arguments):
    name: AccountName
    plan: str | None = Field(None, max_length=100, description="One of config.toml's plans")
    waitlisted: bool | None = None


def _managed(call: Call) -> Accounts:
    if call.account != OWNER:
        raise TapelineError("forbidden", "Only the owner manages accounts.")
    return call.parts[Accounts]


def _described(plan: Plan) -> dict[str, Any]:
    limits = asdict(plan)
    depths = limits.pop("history").items()
    return limits | {"history_s": {key: ms and ms // 1000 for key, ms in depths}}


@operation(
    route="POST /v1/accounts",
    scope=SCOPES,
    effect="create",
    for_apps=False,
    example={"name": "ada", "waitlisted": True},
)
async def create_account(call: Call, args: AccountChange) -> dict[str, Any]:
    """For the owner: make an account. It is on the default plan unless given one."""
    return await _managed(call).create(args.name, args.plan, bool(args.waitlisted))


@operation(route="GET /v1/accounts", scope=SCOPES, for_apps=False, example={})
async def list_accounts(call: Call, args: Paged) -> dict[str, Any]:
    """For the owner: every account, with its plan."""
    accounts = await _managed(call).listed()
    return args.answer("data", args.page(accounts), len(accounts))


@operation(
    route="PATCH /v1/accounts/{name}",
    scope=SCOPES,
    effect="set",
    for_apps=False,
    example={"name": "{create_account.name}", "waitlisted": False},
)
async def update_account(call: Call, args: AccountChange) -> dict[str, Any]:
    """For the owner: move an account to another plan, or on or off the waitlist, at once."""
    return await _managed(call).update(args.name, args.plan, args.waitlisted)


@operation(route="GET /v1/plans", scope=SCOPES, for_apps=False, example={})
async def list_plans(call: Call, args: Paged) -> dict[str, Any]:
    """For the owner: the plans in config.toml. A limit of null is no limit."""
    plans = list(map(_described, _managed(call).plans.values()))
    return args.answer("data", args.page(plans), len(plans))


@operation(route="GET /v1/me", scope=(), metered=False, example={})
async def get_me(call: Call, args: Arguments) -> dict[str, Any]:
    """The caller's account, credential, scopes and plan. A limit of null is no limit."""
    caller = call.caller
    return {
        "account": caller.account,
        "connection": caller.connection,
        "is_app": caller.is_app,
        "scopes": [scope for scope in SCOPES if scope in caller.scopes],
        "plan": _described(caller.plan),
    }


@operation(route="GET /v1/usage", scope=(), metered=False, example={})
async def get_usage(call: Call, args: OfAccount) -> dict[str, Any]:
    """Requests this minute and this month, and places in use. Null where nothing is counted."""
    account = args.whose(call)
    plan = await call.parts[Accounts].plan_of(account)
    in_use = await call.parts[Places].in_use(account)
    places = {
        kind: {"in_use": None if limit is None else in_use.get(kind, 0), "limit": limit}
        for kind in ("heavy_calls", "waits", "streams")
        for limit in [getattr(plan, kind)]
    }
    requests = await call.parts[Meter].used(account, plan)
    return {"account": account, "plan": plan.name, "requests": requests, **places}
