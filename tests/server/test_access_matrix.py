"""Every operation in the registry, on every surface, called by those who may not."""

import re
from itertools import count

import pytest

from tapeline.cli.client import call_operation
from tapeline.core.caller import SCOPES
from tapeline.core.errors import TapelineError
from tapeline.core.settings import load_settings
from tapeline.operations.registry import operations
from tests.support.examples import SURFACES, Examples, names_objects, over_rest, surfaces_of

OPERATIONS = list(operations().values())
_SYMBOL_ARGUMENTS = ("symbol", "symbols", "instrument", "instruments")
_accounts = (f"trader{number}" for number in count())


def each(chosen=lambda _: True):
    return pytest.mark.parametrize("operation", [*filter(chosen, OPERATIONS)], ids=lambda o: o.name)


def is_the_owners(operation):
    return operation.path.startswith(("/v1/accounts", "/v1/plans"))


def names_own_objects(operation):
    return names_objects(operation) and not is_the_owners(operation)


def on_every_surface(user, operation, arguments):
    return [SURFACES[surface](user, operation, arguments) for surface in surfaces_of(operation)]


@pytest.fixture(scope="module")
def holder(demo):
    """A user with just these scopes."""
    made = {}
    return lambda *scopes: made.get(scopes) or made.setdefault(scopes, demo.user("narrow", scopes))


@pytest.fixture(scope="module")
def alice(demo):
    """An account that has one of everything."""
    user = demo.user("alice")
    examples = Examples(user)
    for operation in filter(names_own_objects, OPERATIONS):
        examples.arguments(operation)
    user.examples = examples
    return user


@pytest.fixture(scope="module")
def bob(demo):
    return demo.user("bob")


@each(is_the_owners)
def test_only_the_owner_manages_accounts(serve, operation):
    owner = serve(demo=True)
    arguments = Examples(owner).arguments(operation)
    assert over_rest(owner.user("bob"), operation, arguments).status == 403
    assert over_rest(owner, operation, arguments).status == 200


@each(lambda operation: not is_the_owners(operation))
def test_the_example_works_for_its_own_account(demo, operation):
    for surface in surfaces_of(operation):
        user = demo.user(next(_accounts))
        outcome = SURFACES[surface](user, operation, Examples(user).arguments(operation))
        if outcome.status == 403:  # What only the operator may do.
            outcome = SURFACES[surface](demo, operation, Examples(demo).arguments(operation))
        user.disconnect()
        # The demo has no upstreams, so it may have to say that it lacks a field's data.
        assert not outcome.is_refused or (operation.field_route and "offline" in outcome.text), (
            outcome.text
        )


@each()
def test_no_credential(demo, operation):
    nobody = demo.holder_of(None)
    for outcome in on_every_surface(nobody, operation, dict(operation.example)):
        assert outcome.status == 401
    nobody.disconnect()


@each(lambda operation: operation.scopes)
def test_without_each_of_its_scopes(holder, operation):
    for scope in operation.scopes:
        user = holder(*(other for other in SCOPES if other != scope))
        for outcome in on_every_surface(user, operation, dict(operation.example)):
            assert outcome.is_refused
            assert "forbidden_scope" in outcome.text
        listed = user.rpc("tools/list").json()["result"]["tools"] if operation.toolset else []
        assert operation.name not in [tool["name"] for tool in listed]


@each(lambda operation: operation.scopes and not operation.field_route)
def test_the_command_line_has_no_way_around_a_scope(holder, operation):
    user = holder(*(scope for scope in SCOPES if scope != min(operation.scopes)))
    with pytest.raises(TapelineError) as refusal:
        call_operation(
            load_settings(url=user.url, token=user.key), operation.name, operation.example
        )
    assert refusal.value.code == "forbidden_scope"


@each(lambda operation: operation.scopes and operation.resources)
def test_a_resource_needs_its_operations_scope(holder, operation):
    user = holder(*(scope for scope in SCOPES if scope != min(operation.scopes)))
    for family in operation.resources:
        reply = user.rpc("resources/read", {"uri": re.sub(r"\{.*}", "x", family.template)})
        assert "forbidden_scope" in reply.json()["error"]["message"]


@each(names_own_objects)
def test_another_accounts_object_is_out_of_reach(demo, bob, operation):
    own = demo.user(next(_accounts))
    arguments = Examples(own).arguments(operation)
    for outcome in on_every_surface(bob, operation, arguments):
        assert outcome.is_refused, outcome.text
        assert "internal" not in outcome.text
    assert not over_rest(own, operation, arguments).is_refused


@each(lambda operation: operation.effect != "read" and "{" in operation.path)
def test_a_route_that_changes_an_object_has_an_example_that_makes_it(operation):
    """Or the test above would not cover it."""
    assert names_objects(operation) or operation.method == "PUT"


@each(lambda operation: operation.effect in ("read", "drain") and not names_objects(operation))
def test_no_answer_mentions_another_accounts_objects(alice, bob, operation):
    private = set()
    for other in filter(names_own_objects, OPERATIONS):
        filled = alice.examples.arguments(other)
        private |= {str(v) for name, v in filled.items() if v != other.example[name]}
    for outcome in on_every_surface(bob, operation, dict(operation.example)):
        assert not [name for name in private if len(name) > 3 and f'"{name}"' in outcome.text]


def _takes_a_market(operation):
    return operation.name != "import_files" and any(map(operation.example.get, _SYMBOL_ARGUMENTS))


@each(lambda operation: _takes_a_market(operation) and not names_objects(operation))
def test_another_accounts_file_is_an_unknown_symbol(alice, demo, operation):
    file, stranger = alice.examples.result("import_files")["symbol"], demo.user(next(_accounts))
    arguments = {
        name: value
        if name not in _SYMBOL_ARGUMENTS
        else [file]
        if isinstance(value, list)
        else file
        for name, value in operation.example.items()
    }
    over_rest(alice, operation, arguments)  # Whatever caches there are now hold it.
    for outcome in on_every_surface(stranger, operation, arguments):
        assert f"Unknown symbol '{file}'" in outcome.text, outcome.text
    stranger.disconnect()
