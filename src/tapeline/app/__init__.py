"""The only wiring. Each module here has `BUILDERS`, and may have background `JOBS`."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Builder, Job, Parts, modules_of, modules_to_search
from tapeline.core.settings import Settings

log = logging.getLogger(__name__)
_RESTART_S = 1


def build(settings: Settings, clock: Clock | None = None) -> Parts:
    builders: dict[type, Builder] = {
        Settings: lambda _: settings,
        Clock: lambda _: clock or Clock(),
    }

    def builder_of(kind: type) -> Builder:
        modules = modules_to_search(__name__, f" {kind.__name__}: ")
        while kind not in builders and (module := next(modules, None)):
            builders.update(module.BUILDERS)
        return builders[kind]

    return Parts(builder_of)


@asynccontextmanager
async def running(parts: Parts) -> AsyncIterator[None]:
    """Do the background work for as long as this is entered, then close the parts."""
    jobs = [job for module in modules_of(__name__) for job in getattr(module, "JOBS", ())]
    async with aclosing(parts):
        tasks = [asyncio.create_task(_keep_running(job, parts)) for job in jobs]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _keep_running(job: Job, parts: Parts) -> None:
    while True:
        try:
            return await job(parts)
        except TapelineError as error:
            log.warning("Background work waits: %s", error)
        except Exception:
            log.exception("Background work failed, and starts again")
        await asyncio.sleep(_RESTART_S)
