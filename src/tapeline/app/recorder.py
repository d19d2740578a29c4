"""The recorder, which one process at a time runs."""

from tapeline.core.parts import Builders, Job, Parts
from tapeline.core.settings import Settings
from tapeline.fields.recorder import Recorder
from tapeline.store.leases import Leases


async def _record(parts: Parts) -> None:
    if parts[Settings].demo or not parts[Settings].offline:
        await parts[Leases].hold("recorder", parts[Recorder].run, ttl_s=30)


BUILDERS: Builders = {Recorder: Recorder}
JOBS: list[Job] = [_record]
