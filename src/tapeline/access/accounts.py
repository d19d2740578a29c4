"""Accounts, with the plan that each is on and whether it is on the waitlist."""

from typing import Any

from sqlalchemy import Connection, select, update

from tapeline.access.keys import CREDENTIALS
from tapeline.core.caller import OWNER
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.plans import UNLIMITED, Plan
from tapeline.core.settings import Settings
from tapeline.core.times import iso
from tapeline.fields.field import catalogue
from tapeline.store.changes import bump
from tapeline.store.database import Database, upsert
from tapeline.store.tables.access import accounts


class Accounts:
    def __init__(self, database: Database, clock: Clock, settings: Settings) -> None:
        self._database, self._clock = database, clock
        self.plans = {UNLIMITED.name: UNLIMITED} | settings.plans
        self._default_plan = settings.default_plan or UNLIMITED.name
        for plan in settings.plans.values():
            _check_names(plan)
        if self._default_plan not in self.plans:
            raise TapelineError("invalid_request", f"default_plan: {self._no(self._default_plan)}")

    @staticmethod
    def find(connection: Connection, name: str) -> Any:
        if found := connection.execute(select(accounts).filter_by(name=name)).first():
            return found
        near = did_you_mean(name, connection.scalars(select(accounts.c.name)))
        raise TapelineError("not_found", f"No account {quoted(name)}.{near}")

    def admit(self, name: str, account: Any) -> Plan:
        """The plan of an account's row, unless the account may not come in."""
        if account.waitlisted:
            raise TapelineError(
                "forbidden",
                "This account is on the waitlist. It works once the operator has let it in.",
            )
        return self._plan(name, account.plan)

    async def plan_of(self, name: str) -> Plan:
        """For work done on an account's behalf, with no caller."""
        if name == OWNER:
            return UNLIMITED
        return self._plan(name, (await self._database.read(lambda db: self.find(db, name))).plan)

    async def create(self, name: str, plan: str | None, waitlisted: bool) -> dict[str, Any]:
        self._check(name, plan)

        def work(connection: Connection) -> Any:
            insert = upsert(connection, accounts).values(
                name=name, plan=plan, waitlisted=waitlisted, created_ms=self._clock.now_ms()
            )
            return connection.execute(insert.on_conflict_do_nothing().returning(accounts)).first()

        if made := await self._database.write(work):
            return self._shown(made)
        raise TapelineError("conflict", f"There is an account {quoted(name)} already.")

    async def update(self, name: str, plan: str | None, waitlisted: bool | None) -> dict[str, Any]:
        """What is None stays as it is."""
        self._check(name, plan)
        given = {"plan": plan, "waitlisted": waitlisted}

        def work(connection: Connection) -> Any:
            if changes := {column: value for column, value in given.items() if value is not None}:
                connection.execute(update(accounts).filter_by(name=name).values(changes))
                bump(connection, CREDENTIALS)
            return self.find(connection, name)

        return self._shown(await self._database.write(work))

    async def listed(self) -> list[dict[str, Any]]:
        find = select(accounts).order_by(accounts.c.created_ms, accounts.c.name)
        return list(map(self._shown, await self._database.read(lambda db: db.execute(find).all())))

    def _plan(self, account: str, stored: str | None) -> Plan:
        if account == OWNER:
            return UNLIMITED
        name = stored or self._default_plan
        if name not in self.plans:
            # Closed, so that a slip in the config file does not lift an account's limits.
            raise TapelineError(
                "plan_limit",
                f"This account's plan, {quoted(name)}, is not in the server's config.toml. "
                "The operator has to add it, or move the account to another.",
            )
        return self.plans[name]

    def _check(self, account: str, plan: str | None) -> None:
        if account == OWNER:
            raise TapelineError("conflict", "The owner's account always exists, with no limits.")
        if plan is not None and plan not in self.plans:
            raise TapelineError("invalid_parameter", self._no(plan), param="plan")

    def _no(self, plan: str) -> str:
        near = did_you_mean(plan, self.plans)
        return f"No plan {quoted(plan)} in config.toml.{near} Plans: {', '.join(self.plans)}."

    def _shown(self, account: Any) -> dict[str, Any]:
        plan = UNLIMITED.name if account.name == OWNER else account.plan or self._default_plan
        return {
            "name": account.name,
            "plan": plan,
            "waitlisted": account.waitlisted,
            "created_at": iso(account.created_ms),
        }


def _check_names(plan: Plan) -> None:
    """A misspelt field would have no limit, and a misspelt family no data."""
    if plan.name == UNLIMITED.name:
        message = f"The plan {UNLIMITED.name} is built in. Give yours another name."
        raise TapelineError("invalid_request", message)
    fields = catalogue()
    families = {"indicators", *(field.family for field in fields.values())}
    named_fields = [*plan.rows, *(key for key in plan.history if not key[:1].isdigit())]
    for kind, names, known in (
        ("family", plan.families, families),
        ("field", named_fields, fields),
    ):
        for name in set(names or ()).difference(known):
            message = f"plans.{plan.name}: no {kind} {quoted(name)}.{did_you_mean(name, known)}"
            raise TapelineError("invalid_request", message)
