"""`subscriptions/listen`, which takes the GET stream's place from the 2026 revision on."""

from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY

from tapeline.core.caller import Caller
from tapeline.core.parts import Parts
from tapeline.notify.hub import Hub
from tapeline.operations.catalogue.notifications import NOTIFICATIONS_URI
from tapeline.server.stream import listening

NOTIFICATION_META_KEY = "tapeline/notification"


async def serve(
    parts: Parts,
    caller: Caller,
    context: ServerRequestContext[Any],
    params: types.SubscriptionsListenRequestParams,
) -> types.SubscriptionsListenResult:
    """Each notification is an update of one resource, and rides along in the update's `_meta`."""
    asked = params.notifications
    is_heard = NOTIFICATIONS_URI in (asked.resource_subscriptions or ())
    is_heard &= "alerts:read" in caller.scopes
    # The lists of tools and prompts never change, so that much is honoured by saying nothing.
    honoured = types.SubscriptionFilter(
        tools_list_changed=asked.tools_list_changed or None,
        prompts_list_changed=asked.prompts_list_changed or None,
        resource_subscriptions=[NOTIFICATIONS_URI] if is_heard else None,
    )
    meta: dict[str, Any] = {SUBSCRIPTION_ID_META_KEY: context.request_id}

    async def send(notification: types.ServerNotification) -> None:
        await context.session.send_notification(notification, context.request_id)

    async with listening(parts, caller, is_stream=False) as listener:
        taken = types.SubscriptionsAcknowledgedNotificationParams(
            notifications=honoured, _meta=meta
        )
        await send(types.SubscriptionsAcknowledgedNotification(params=taken))
        while True:
            for entry in await parts[Hub].next(listener):
                if is_heard:
                    update = types.ResourceUpdatedNotificationParams(
                        uri=NOTIFICATIONS_URI,
                        _meta=meta | {NOTIFICATION_META_KEY: entry.read_params()},
                    )
                    await send(types.ResourceUpdatedNotification(params=update))
    return types.SubscriptionsListenResult(_meta=meta)
