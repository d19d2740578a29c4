"""The store, the network and what every call passes through."""

from tapeline.access.accounts import Accounts
from tapeline.access.credentials import Credentials
from tapeline.access.exports import Exports
from tapeline.access.failures import FailedChecks
from tapeline.access.grants import Grants
from tapeline.access.idempotency import Idempotency
from tapeline.access.keys import Keys
from tapeline.access.meter import Meter
from tapeline.access.places import Places
from tapeline.access.registrations import Registrations
from tapeline.core.clock import Clock
from tapeline.core.compute import Compute
from tapeline.core.parts import Builders, Job
from tapeline.core.settings import Settings
from tapeline.net.guard import AddressGuard
from tapeline.net.guarded import GuardedClient
from tapeline.net.network import Network
from tapeline.operations.tools import Tools
from tapeline.store.allowances import Allowances
from tapeline.store.database import Database
from tapeline.store.leases import Leases

BUILDERS: Builders = {
    Compute: lambda _: Compute(),
    Database: lambda p: Database(p[Settings].home, p[Settings].database_url),
    Leases: lambda p: Leases(p[Database], p[Clock]),
    Network: lambda p: Network(p[Settings], p[Clock], Allowances(p[Database])),
    GuardedClient: lambda p: GuardedClient(
        AddressGuard(p[Settings].delivery_allow, offline=p[Settings].offline)
    ),
    Keys: lambda p: Keys(p[Database], p[Clock]),
    Accounts: lambda p: Accounts(p[Database], p[Clock], p[Settings]),
    Credentials: lambda p: Credentials(p[Database], p[Clock], p[Accounts]),
    Grants: lambda p: Grants(p[Database], p[Clock], p[Accounts]),
    Registrations: lambda p: Registrations(p[Database], p[Clock]),
    Meter: lambda p: Meter(p[Database], p[Clock]),
    Places: lambda p: Places(p[Database], p[Clock]),
    FailedChecks: lambda p: FailedChecks(p[Clock]),
    Exports: lambda p: Exports(p[Database], p[Clock]),
    Idempotency: lambda p: Idempotency(p[Database], p[Clock]),
    Tools: Tools,
}
JOBS: list[Job] = [lambda p: p[Database].changes.follow()]
