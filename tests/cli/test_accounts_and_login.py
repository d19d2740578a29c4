import json
import os
import stat

import pytest

from tapeline.core.errors import TapelineError
from tapeline.core.login import save_login
from tapeline.core.settings import load_settings
from tests.support.command import tapeline
from tests.support.oauth import App


def test_an_operator_lets_someone_in(serve, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/config.toml").write_text(tapeline("accounts", "plans", "--example").stdout)
    assert "Did you mean traders" in (
        tapeline("accounts", "create", "ada", "--plan", "trader", exits=4).stderr
    )
    tapeline("accounts", "create", "ada", "--waitlist")
    server = serve(clock=None, database_url=None)
    ada = server.user("ada")
    assert ada.http.get("/v1/me").status_code == 403
    tapeline("accounts", "update", "ada", "--no-waitlist", "--plan", "traders")
    assert ada.http.get("/v1/me").json()["plan"]["requests_per_minute"] == 60

    app = App(server)
    tokens = app.sign_in(tapeline("keys", "code", "--account", "ada").stdout)
    app.user(tokens).call("read_docs")
    usage = json.loads(tapeline("usage", "--account", "ada", "--json").stdout)
    assert usage["requests"]["month"]["used"] == 1
    tapeline("apps", "revoke", "Test app", "--account", "ada")
    assert not app.works(tokens)


def test_a_list_has_the_rows_of_every_page(serve):
    names = {f"p{number}" for number in range(1001)}
    server = serve(plans={name: {} for name in names})
    printed = tapeline("accounts", "plans", "--json", url=server.url, token=server.key).stdout
    assert sorted(plan["name"] for plan in json.loads(printed)) == sorted({*names, "unlimited"})


def test_an_account_whose_plan_left_the_config_is_refused(serve):
    before = serve(plans={"small": {}})
    before.http.post("/v1/accounts", json={"name": "ada", "plan": "small"})
    reply = serve().user("ada").http.get("/v1/docs/access")
    assert reply.status_code == 403 and "config.toml" in reply.text


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"plans": {"p": {"families": ["derivative"]}}}, "Did you mean derivatives"),
        ({"plans": {"p": {"history": {"kline": "1d"}}}}, "Did you mean klines"),
        ({"plans": {"unlimited": {}}}, "built in"),
        ({"plans": {"free": {}}, "default_plan": "fre"}, "Did you mean free"),
    ],
)
def test_a_server_does_not_start_on_a_misspelt_plan(serve, settings, said):
    with pytest.raises(TapelineError, match=said):
        serve(**settings)


def test_login_whoami_logout(serve, tmp_path):
    server, laptop = serve(), tmp_path / "laptop"
    key = server.new_key("ada")

    def whoami():
        me = json.loads(tapeline("whoami", "--json", home=laptop).stdout)
        return me["url"], me["account"]

    tapeline("login", server.url.removeprefix("http://"), "tl_live_wrong", home=laptop, exits=3)
    assert not (laptop / "login.json").exists()
    done = tapeline("login", f"{server.url}/mcp", stdin=f"{key}\r\n", home=laptop)
    assert key not in done.stdout + done.stderr
    assert os.name == "nt" or stat.S_IMODE((laptop / "login.json").stat().st_mode) == 0o600
    assert whoami() == (server.url, "ada")
    tapeline("logout", home=laptop)
    assert whoami() == (None, "owner")


def test_a_saved_key_goes_only_to_its_own_server(tmp_path):
    save_login(tmp_path, "https://mine.example", "secret")
    assert load_settings(home=tmp_path, url="https://mine.example/").token == "secret"
    assert load_settings(home=tmp_path, url="https://other.example").token is None
    assert load_settings(home=tmp_path, demo=True).url is None
    settings = load_settings(home=tmp_path, token="another")
    assert (settings.url, settings.token) == ("https://mine.example", "another")
    (tmp_path / "login.json").write_text("{")
    with pytest.raises(TapelineError, match="tapeline login"):
        load_settings(home=tmp_path)
