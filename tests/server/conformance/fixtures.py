"""The real server, with the tools, resources and prompts that the conformance suite calls.

The suite sends no credential, so one is added to its requests. Prints the URL.
"""

from base64 import b64decode

from tapeline import app
from tapeline.access.keys import Keys
from tapeline.cli.client import locally
from tapeline.core.errors import TapelineError
from tapeline.core.settings import load_settings
from tapeline.operations.arguments import Arguments
from tapeline.operations.registry import Call, Markdown, Picture, Resource, Resources, operation
from tapeline.server import prompts
from tapeline.server.http import http_server, listen

PIXEL = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


class ById(Arguments):
    id: str


def fixture(name, **more):
    return operation(name=name, route=f"GET /v1/{name}", scope=(), example={}, **more)


async def static_text(_call):
    return [Resource("test://static-text", "static-text", "Fixed text")]


async def nothing(_call):
    return []


@fixture(
    "test_simple_text",
    toolset="data",
    resources=(Resources("test://static-text", static_text, "text/plain"),),
)
async def text(call: Call, args: Arguments):
    """Gives text."""
    return Markdown("This is a simple text response for testing.")


@fixture("test_image_content", toolset="data")
async def image(call: Call, args: Arguments):
    """Gives an image."""
    return Picture(PIXEL, "image/png")


@fixture("test_error_handling", toolset="data")
async def error(call: Call, args: Arguments):
    """Always refuses."""
    raise TapelineError("invalid_request", "This tool always refuses.")


@fixture("template", resources=(Resources("test://template/{id}", nothing),))
async def template(call: Call, args: ById):
    """Gives its id back."""
    return {"id": args.id}


prompts._PROMPTS["test_simple_prompt"] = prompts._Prompt("No arguments", {}, "A simple prompt.")
prompts._PROMPTS["test_prompt_with_arguments"] = prompts._Prompt(
    "Two arguments", {"arg1": ("One", None), "arg2": ("Two", None)}, "arg1='{arg1}', arg2='{arg2}'"
)


def main():
    settings = load_settings(port=0, demo=True)
    key = locally(settings, lambda parts: parts[Keys].create_first())
    server, listener = http_server(app.build(settings)), listen(settings)
    application = server.config.app

    async def with_key(scope, receive, send):
        if scope["type"] == "http":
            scope["headers"].append((b"authorization", f"Bearer {key}".encode()))
        await application(scope, receive, send)

    server.config.app = with_key
    print(f"http://localhost:{listener.getsockname()[1]}", flush=True)
    server.run([listener])


main()
