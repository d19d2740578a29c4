"""Where alerts are delivered. Not for apps: one must not leave a webhook behind."""

from typing import Annotated, Any

from pydantic import Field

from tapeline.alerts.store import naming_target
from tapeline.core.errors import TapelineError
from tapeline.notify.addresses import FORMS, check_name, parse_address
from tapeline.notify.targets import Targets
from tapeline.operations.arguments import Arguments, Paged, checked
from tapeline.operations.registry import Call, operation
from tapeline.store.database import Database


def _url(text: str, _now_ms: int) -> str:
    parse_address(text.strip())
    return text.strip()


Name = Annotated[str, checked(lambda text, _: check_name(text))]


class NewTarget(Arguments):
    name: Name
    url: Annotated[str, checked(_url), Field(description=FORMS)]
    default: bool = Field(False, description="Gets the alerts that name no target")
    chart: bool | None = Field(None, description="Attach the chart; all but webhooks do at first")
    test: bool = Field(False, description="Send a test message now")


class OneTarget(Arguments):
    name: Name


class Removal(OneTarget):
    force: bool = Field(False, description="Even if alerts still name it")


@operation(
    route="POST /v1/targets",
    scope="alerts:write",
    effect="create",
    for_apps=False,
    open_world=True,
    secret_keys=("signing_secret",),
    example={"name": "phone", "url": "ntfy://a-topic-nobody-can-guess"},
)
async def add_target(call: Call, args: NewTarget) -> dict[str, Any]:
    """Save a delivery target, or give a saved one a new URL. The URL is never shown again, and a
    webhook's signing secret only this once."""
    targets = call.parts[Targets]
    saved = await targets.save(
        call.account, args.name, args.url, default=args.default, chart=args.chart
    )
    if args.test:
        tested = await targets.test(call.account, args.name)
        saved |= {"test": tested, "state": "ok" if tested["delivered"] else "failing"}
    return saved


@operation(route="GET /v1/targets", scope="alerts:read", example={})
async def list_targets(call: Call, args: Paged) -> dict[str, Any]:
    """The account's delivery targets, with what is pending and why one is failing."""
    listed = await call.parts[Targets].listed(call.account)
    return args.answer("data", args.page(listed), len(listed))


@operation(
    route="POST /v1/targets/{name}/test",
    scope="alerts:write",
    effect="create",
    for_apps=False,
    open_world=True,
    example={"name": "{add_target.name}"},
)
async def test_target(call: Call, args: OneTarget) -> dict[str, Any]:
    """Send a test message to a target, and say whether it was taken."""
    return await call.parts[Targets].test(call.account, args.name)


@operation(
    route="DELETE /v1/targets/{name}",
    scope="alerts:write",
    effect="destroy",
    for_apps=False,
    example={"name": "{add_target.name}"},
)
async def remove_target(call: Call, args: Removal) -> dict[str, Any]:
    """Remove a target, and what is pending for it."""
    count = await call.parts[Database].read(
        lambda db: naming_target(db, call.account, args.name, call.now_ms())
    )
    if count and not args.force:
        raise TapelineError(
            "in_use",
            f"Alerts that are delivered to {args.name}: {count}. Change them, give the target a "
            "new URL by adding it again, or remove it with `force`.",
        )
    await call.parts[Targets].remove(call.account, args.name)
    return {"name": args.name, "removed": True}
