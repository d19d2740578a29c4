"""Checking, saving and reading scripts."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field

from tapeline.core.errors import Problem
from tapeline.core.interval import HOUR, Interval
from tapeline.core.times import iso
from tapeline.language import Needs, Script, ScriptInvalid
from tapeline.language.script import ScriptKind
from tapeline.operations.arguments import Arguments, Paged, Timeframe
from tapeline.operations.registry import Call, Resource, Resources, operation
from tapeline.research.library import SLUG, Library, Version, may_read
from tapeline.research.scripts import Scripts

ScriptRef = Annotated[
    str,
    Field(
        max_length=140,
        description="slug, slug@3 or author/slug",
        validation_alias=AliasChoices("script", "slug", "ref"),
    ),
]
_EXAMPLE = """# The fast average crosses above the slow one.
fast = input(20, min=2, max=100)
event("cross", crossover(ema(close, fast), ema(close, 50)), rsi=rsi(close, 14))
"""
_VERSIONS_SHOWN = 20


class ValidateArguments(Arguments):
    source: str
    settings: dict[str, Any] = {}
    timeframe: Annotated[Timeframe, Field(description="For counting the warm-up")] = HOUR


class SaveArguments(Arguments):
    slug: str = Field(pattern=f"^{SLUG}$")
    source: str
    base_version: int | None = Field(
        None, ge=0, description="The version you edited; refused if there is a later one"
    )
    name: str | None = Field(None, max_length=100)
    visibility: Literal["private", "public"] | None = Field(
        None, description="public lets this server's other accounts run it"
    )
    change_summary: str | None = Field(None, max_length=500)

    def problems(self, now_ms: int) -> Iterable[Problem]:
        if self.slug == "validate":
            yield Problem("slug", "That is the name of a route. Choose another.")


class ListArguments(Paged):
    q: str = Field("", max_length=100)
    kind: ScriptKind | None = None
    scope: Literal["all", "mine", "library"] = "all"


class OneScript(Arguments):
    script: ScriptRef


class GetArguments(OneScript):
    include: Literal["source", "none"] = "source"


class VersionsArguments(OneScript, Paged):
    pass


@operation(
    toolset="research",
    route="POST /v1/scripts/validate",
    scope="scripts:read",
    heavy=True,
    example={"source": "rsi(close, 14) < 30 and close > sma(close, 200)"},
)
async def validate_script(call: Call, args: ValidateArguments) -> dict[str, Any]:
    """Check a script without running or saving it: each mistake's line, column and fix, or else
    its settings, outputs and warm-up. read_docs("language") has the language on one page."""
    scripts = call.parts[Scripts]
    try:
        program = await scripts.compile(call.account, source=args.source, settings=args.settings)
    except ScriptInvalid as invalid:
        return {"ok": False, "diagnostics": invalid.details["diagnostics"]}
    return {"ok": True, **_described(program.script, call.account, args.timeframe)}


@operation(
    toolset="research",
    route="POST /v1/scripts",
    scope="scripts:write",
    effect="create",
    heavy=True,
    example={"slug": "golden-cross", "source": _EXAMPLE},
)
async def save_script(call: Call, args: SaveArguments) -> dict[str, Any]:
    """Save a script as a new version, which never changes. Runs, scans, alerts and `use` then
    take its slug, or slug@version. A comment on its first line describes it."""
    script = (await call.parts[Scripts].compile(call.account, source=args.source)).script
    saved, is_new = await call.parts[Library].save(
        call.account,
        args.slug,
        args.source,
        script,
        base_version=args.base_version,
        name=args.name,
        is_public=None if args.visibility is None else args.visibility == "public",
        change_summary=args.change_summary,
    )
    return _row(saved, call.account) | {"changed": is_new} | _described(script, call.account)


@operation(
    route="PUT /v1/scripts/{slug}",
    scope="scripts:write",
    effect="create",
    heavy=True,
    example={"slug": "oversold", "source": "rsi(close, 14) < 30"},
)
async def update_script(call: Call, args: SaveArguments) -> dict[str, Any]:
    """Save a new version of a script."""
    return await save_script(call, args)


@operation(toolset="research", route="GET /v1/scripts", scope="scripts:read", example={})
async def list_scripts(call: Call, args: ListArguments) -> dict[str, Any]:
    """Your saved scripts, then the library: others' public ones and the built-in `tapeline/`."""
    rows, words = [], args.q.lower().split()
    for saved in await call.parts[Library].listed(call.account):
        is_own = saved.name_for(call.account) == saved.slug
        text = f"{saved.name_for(call.account)} {saved.name or ''} {saved.description}".lower()
        if args.scope in ("all", "mine" if is_own else "library") and all(w in text for w in words):
            kind = saved.kind
            if kind is None:
                kind = (await call.parts[Scripts].compile_saved(call.account, saved)).script.kind
            if args.kind in (None, kind):
                rows.append(_row(saved._replace(kind=kind), call.account))
    return args.answer("data", args.page(rows), len(rows))


@operation(
    route="GET /v1/scripts/{script:path}/versions",
    scope="scripts:read",
    example={"script": "{save_script.slug}"},
)
async def list_script_versions(call: Call, args: VersionsArguments) -> dict[str, Any]:
    """Every version of a script, newest first."""
    library = call.parts[Library]
    versions = await library.history(await library.find(call.account, args.script))
    return args.answer("data", list(map(_version_row, args.page(versions))), len(versions))


async def _resources(call: Call) -> list[Resource]:
    return [
        Resource(f"tapeline://scripts/{name}", name, saved.description)
        for saved in await call.parts[Library].listed(call.account)
        if (name := saved.name_for(call.account))
    ]


@operation(
    toolset="research",
    route="GET /v1/scripts/{script:path}",
    scope="scripts:read",
    example={"script": "{save_script.ref}"},
    resources=(Resources("tapeline://scripts/{script}", _resources),),
)
async def get_script(call: Call, args: GetArguments) -> dict[str, Any]:
    """A saved script's source, settings, outputs and versions."""
    library = call.parts[Library]
    saved = await library.find(call.account, args.script)
    answer = _row(saved, call.account) | {"latest_version": saved.latest}
    scripts = call.parts[Scripts]
    try:
        script = (await scripts.compile_saved(call.account, saved)).script
        answer |= _described(script, call.account)
    except ScriptInvalid as invalid:
        # The source stays readable if it names a field that this server does not have.
        answer["diagnostics"] = invalid.details["diagnostics"]
    if args.include == "source" and may_read(call.account, saved.account):
        answer["source"] = saved.source
    versions = (await library.history(saved))[:_VERSIONS_SHOWN]
    return answer | {"versions": list(map(_version_row, versions))}


def _row(saved: Version, account: str) -> dict[str, Any]:
    return {
        "ref": saved.ref_for(account),
        "slug": saved.slug,
        "version": saved.version,
        "author": saved.account,
        "name": saved.name or saved.slug,
        "kind": saved.kind,
        "description": saved.description,
        "visibility": "public" if saved.is_public else "private",
        "saved_at": saved.created_ms and iso(saved.created_ms),
    }


def _version_row(saved: Version) -> dict[str, Any]:
    return {
        "version": saved.version,
        "saved_at": saved.created_ms and iso(saved.created_ms),
        "change_summary": saved.change_summary,
    }


def _described(script: Script, account: str, timeframe: Interval = HOUR) -> dict[str, Any]:
    all_needs = list(_nested(script.needs))
    others = [other for needs in all_needs for other in needs.others]
    study = script.study
    interface = {
        "settings": {
            name: {key: value for key, value in setting._asdict().items() if value is not None}
            for name, setting in script.settings.items()
        },
        "outputs": list(script.plots),
        "events": list(script.events),
        "payloads": {name: list(e.payload) for name, e in script.events.items() if e.payload},
        "orders": [f"enter_{each.side}" for each in script.entries]
        + [f"exit_{each.side}" for each in script.exits],
        "results": [*(f"{n} bars" for n in study.horizons), *study.measures] if study else [],
        "timeframes": [str(each) for each in sorted({o.interval for o in others if o.interval})],
        "symbols": sorted({other.symbol for other in others if other.symbol}),
        "fields": sorted({str(ref) for needs in all_needs for ref in needs.fields}),
        "warmup_bars": script.needs.bars.window.to_load(timeframe),
        "from_origin": any(needs.bars.origin for needs in all_needs),
    }
    return {
        "kind": script.kind,
        "diagnostics": [each._asdict() for each in script.warnings],
        "interface": interface,
        "dependencies": [
            {"ref": pin.removeprefix(f"{account}/"), "as": written, "version": _number(pin)}
            for written, pin in script.uses.items()
        ],
    }


def _nested(needs: Needs) -> Iterator[Needs]:
    yield needs
    for _, inner in needs.others.values():
        yield from _nested(inner)


def _number(pin: str) -> int:
    return int(pin.rpartition("@")[2])
