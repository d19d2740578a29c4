"""Routes that need no credential. To add some, add a module with `routes(parts)`.

It returns a handler for each route, like `"GET /health"`. A route that ends in `*` takes every
path that starts that way, and the longest such route wins.
"""

from collections.abc import Awaitable, Callable, Mapping

from tapeline.core.parts import Parts, modules_of
from tapeline.server.request import Request

Handler = Callable[[Request, str], Awaitable[None]]
"""Is given the request, and the URL at which its sender reaches this server."""
Routes = Mapping[str, Handler]


class PublicRoutes:
    def __init__(self, parts: Parts) -> None:
        self._routes: dict[str, Handler] = {}
        for module in modules_of(__name__):
            self._routes |= module.routes(parts)
        starts = (route.removesuffix("*") for route in self._routes if route.endswith("*"))
        self._starts = tuple(sorted(starts, key=len, reverse=True))

    def find(self, request: Request) -> Handler | None:
        # uvicorn leaves out the body of an answer to HEAD.
        route = f"{'GET' if request.method == 'HEAD' else request.method} {request.path}"
        if route not in self._routes and route.startswith(self._starts):
            route = next(f"{start}*" for start in self._starts if route.startswith(start))
        return self._routes.get(route)
