"""What a token may be for: one MCP endpoint, the REST API or the whole server."""

from functools import lru_cache
from urllib.parse import urlsplit

METADATA_PATH = "/.well-known/oauth-protected-resource"
RESOURCE_PATHS = ("", "/mcp", "/sse", "/v1", "/v1/mcp")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


@lru_cache(maxsize=256)
def canonical(url: str) -> str:
    """One spelling for a URL, without its query, which only picks toolsets. Empty if it is none."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
    path = parts.path.rstrip("/")
    path = f"{path.removesuffix('/sse')}/mcp" if path.endswith("/sse") else path
    return f"{parts.scheme}://{host}{path}" if host else ""


def own_resource(asked: str | None, base_url: str) -> str | None:
    """The canonical form of a resource indicator, if it names a part of this server."""
    resource = canonical(asked or base_url)
    return resource if resource in {canonical(base_url + path) for path in RESOURCE_PATHS} else None


@lru_cache(maxsize=1024)
def covers(resource: str, base_url: str, path: str) -> bool:
    return f"{canonical(base_url + path)}/".startswith(f"{resource}/")


def metadata_url(base_url: str, path: str) -> str:
    path = path.rstrip("/")
    return base_url + METADATA_PATH + (path if path and path in RESOURCE_PATHS else "/v1")
