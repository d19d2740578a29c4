"""Saved scripts. A version never changes; `tapeline/` ones are files in the package."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, select, update

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.language import Script
from tapeline.store.database import Database, upsert
from tapeline.store.tables.scripts import script_versions, scripts

BUILT_IN = "tapeline"
SLUG = r"[a-z0-9][a-z0-9-]{1,62}"
_REF = re.compile(rf"(?:([a-z0-9][a-z0-9_.-]*)/)?({SLUG})(?:@([0-9]{{1,9}}))?")
_DESCRIPTION = re.compile(r'\s*(?:#|""")[ \t]*([^\r\n]*?)(?:"""|[\r\n]|$)')


class Ref(NamedTuple):
    author: str | None
    slug: str
    version: int | None

    @staticmethod
    def match(text: str) -> "Ref | None":
        found = _REF.fullmatch(text.strip().lower())
        return found and Ref(found[1], found[2], int(found[3]) if found[3] else None)


class Version(NamedTuple):
    account: str
    slug: str
    version: int
    latest: int
    source: str = ""
    uses: Mapping[str, str] = {}
    kind: str | None = None
    """None for a built-in one, until it is compiled."""
    description: str = ""
    name: str | None = None
    is_public: bool = True
    change_summary: str | None = None
    created_ms: int | None = None

    def name_for(self, account: str) -> str:
        return self.slug if account == self.account != BUILT_IN else f"{self.account}/{self.slug}"

    def ref_for(self, account: str) -> str:
        return f"{self.name_for(account)}@{self.version}"


class Library:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def find(self, account: str, text: str, *, is_pinned: bool = False) -> Version:
        """A pinned version was found before, and stays in reach if its author hides it."""
        ref = Ref.match(text)
        if ref is None:
            raise TapelineError(
                "not_found",
                f"{quoted(text)} is not a script's name. Write slug, slug@3 or author/slug.",
            )
        if ref.author == BUILT_IN:
            found = [each for each in _built_in() if _is_named(each, ref)]
        else:
            version = script_versions.c.version == (
                scripts.c.latest if ref.version is None else ref.version
            )
            found = await self._read(
                _versions().where(
                    scripts.c.account == (ref.author or account),
                    scripts.c.slug == ref.slug,
                    version,
                    *([] if is_pinned else [_visible_to(account)]),
                )
            )
        if not found:
            raise await self._not_found(account, ref)
        return found[0]

    async def listed(self, account: str) -> list[Version]:
        """The latest versions, without source: the account's own, others' and built-in ones."""
        latest = script_versions.c.version == scripts.c.latest
        saved = await self._read(_versions(source=False).where(latest, _visible_to(account)))
        saved.sort(key=lambda each: (each.account != account, each.account, each.slug))
        return saved + [each for each in _built_in() if each.version == each.latest]

    async def history(self, script: Version) -> list[Version]:
        """Every version of a script, newest first, without source."""
        if script.created_ms is None:
            return [each for each in reversed(_built_in()) if each.slug == script.slug]
        named = (scripts.c.account == script.account, scripts.c.slug == script.slug)
        order = script_versions.c.version.desc()
        return await self._read(_versions(source=False).where(*named).order_by(order))

    async def save(
        self,
        account: str,
        slug: str,
        source: str,
        script: Script,
        *,
        base_version: int | None = None,
        name: str | None = None,
        is_public: bool | None = None,
        change_summary: str | None = None,
    ) -> tuple[Version, bool]:
        """The latest version, and whether it is new: what is saved already makes no other."""
        key = {"account": account, "slug": slug}
        named = (scripts.c.account == account, scripts.c.slug == slug)
        find_latest = _versions().where(*named, script_versions.c.version == scripts.c.latest)

        def work(connection: Connection) -> tuple[Version, bool]:
            first = upsert(connection, scripts).values(**key, is_public=False, latest=0)
            connection.execute(first.on_conflict_do_nothing())
            latest = connection.scalars(
                select(scripts.c.latest).where(*named).with_for_update()
            ).one()
            held = connection.execute(find_latest).first()
            is_new = held is None or (held.source, held.uses) != (source, script.uses)
            if is_new:
                if base_version not in (None, latest):
                    raise _conflict(slug, base_version, latest)
                latest += 1
                version = key | {
                    "version": latest,
                    "source": source,
                    "uses": script.uses,
                    "kind": script.kind,
                    "description": description_of(source),
                    "change_summary": change_summary,
                    "created_ms": self._clock.now_ms(),
                }
                connection.execute(script_versions.insert(), version)
            changes = {"latest": latest, "name": name, "is_public": is_public}
            given = {column: value for column, value in changes.items() if value is not None}
            connection.execute(update(scripts).where(*named).values(given))
            return Version(**connection.execute(find_latest).one()._asdict()), is_new

        return await self._database.write(work)

    async def _read(self, query: Select[Any]) -> list[Version]:
        rows = await self._database.read(lambda db: db.execute(query).all())
        return [Version(**row._asdict()) for row in rows]

    async def _not_found(self, account: str, ref: Ref) -> TapelineError:
        known = {each.name_for(account): each for each in await self.listed(account)}
        name = ref.slug if ref.author in (None, account) else f"{ref.author}/{ref.slug}"
        if name in known:
            message = f"{name} has no version {ref.version}. Its latest is {known[name].latest}."
        else:
            alike = [other for other, each in known.items() if each.slug == ref.slug]
            near = f" Did you mean {alike[0]}?" if alike else did_you_mean(name, known)
            message = f"No script {quoted(name)}.{near} list_scripts has them all."
        return TapelineError("not_found", message)


def may_read(account: str, author: str | None) -> bool:
    """Another account's public script can be run, but not read."""
    return author in (None, account, BUILT_IN)


def description_of(source: str) -> str:
    """The comment or docstring on the first line."""
    found = _DESCRIPTION.match(source.removeprefix("\ufeff"))
    return found[1].strip()[:200] if found else ""


def _versions(*, source: bool = True) -> Select[Any]:
    columns = [each for each in script_versions.c if source or each.name != "source"]
    return select(*columns, scripts.c.name, scripts.c.is_public, scripts.c.latest).select_from(
        scripts.join(script_versions)
    )


def _visible_to(account: str) -> ColumnElement[bool]:
    # An account that happens to be called like the built-in author cannot pass for it.
    is_shared = scripts.c.is_public & (scripts.c.account != BUILT_IN)
    return (scripts.c.account == account) | is_shared


def _is_named(version: Version, ref: Ref) -> bool:
    number = version.latest if ref.version is None else ref.version
    return (version.slug, version.version) == (ref.slug, number)


def _conflict(slug: str, base_version: int | None, latest: int) -> TapelineError:
    state = f"is at version {latest}" if latest else "does not exist yet"
    return TapelineError(
        "version_conflict",
        f"{slug} {state}, and this change was made to version {base_version}. "
        f"Read it with get_script, then save with base_version {latest}.",
        latest_version=latest,
    )


@cache
def _built_in() -> list[Version]:
    """`slug.tl` is version 1, and `slug@2.tl` the next."""
    sources = {}
    for file in (files(__package__) / "builtin").iterdir():
        if file.name.endswith(".tl") and (ref := Ref.match(file.name.removesuffix(".tl"))):
            sources[ref.slug, ref.version or 1] = file.read_text("utf-8")
    latest = dict(sorted(sources))
    return [
        Version(BUILT_IN, slug, version, latest[slug], text, description=description_of(text))
        for (slug, version), text in sorted(sources.items())
    ]
