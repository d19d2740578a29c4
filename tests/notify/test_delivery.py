"""Targets and delivery. The chat services are reached through a relay, which is the receiver."""

import logging
import socketserver
import threading
from email import message_from_bytes, policy
from email.header import decode_header
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.settings import Settings
from tapeline.core.times import iso
from tapeline.net.network import Network
from tapeline.notify.addresses import parse_address
from tapeline.notify.entries import Extras
from tapeline.notify.sender import Sender
from tapeline.store.database import Database
from tests.support.alerts import log_notices, notice
from tests.support.receiver import Receiver
from tests.support.server import eventually


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def server(serve, receiver):
    return serve(delivery_allow="127.0.0.1", upstream_relay=receiver.url)


def add(server, name, url, **more):
    reply = server.http.post("/v1/targets", json={"name": name, "url": url, "default": True} | more)
    return reply.raise_for_status().json()


def target(server, name="hook"):
    return next(it for it in server.http.get("/v1/targets").json()["data"] if it["name"] == name)


def after_failure(server, receiver, count):
    """The target, once that many attempts have been made and the last is written down."""
    receiver.wait_for(count)

    async def failures(parts):
        find = "SELECT max(failures) FROM targets WHERE claim IS NULL"
        return await parts[Database].read(lambda db: db.exec_driver_sql(find).scalar())

    eventually(lambda: server.run(failures) == count)
    return target(server)


def test_a_webhook_verifies_with_the_standard_library(serve, receiver):
    server = serve(clock=Clock(), delivery_allow="127.0.0.1")
    saved = add(server, "hook", f"{receiver.url}/in", test=True)
    log_notices(server, 7)
    test, firing = receiver.wait_for(2)
    assert saved["test"]["delivered"] and test.json["type"] == "test"
    body = Webhook(saved["signing_secret"]).verify(firing.body, firing.headers)
    assert (body["type"], body["data"]["value"]) == ("alert_triggered", 7)


def test_retries_keep_their_id_and_order_back_off_and_outlive_a_restart(
    database_url, server, receiver, clock
):
    add(server, "hook", receiver.url)
    receiver.answer = lambda _: (503, {}, b"")
    log_notices(server, 1, 2)
    for count, pause_s in enumerate([1, 2, 4], 1):
        shown = after_failure(server, receiver, count)
        assert (shown["state"], shown["pending"]) == ("failing", 2)
        assert shown["next_attempt_at"] == iso(clock.now_ms() + pause_s * 1000)
        if count == 3:
            receiver.answer = lambda _: (204, {}, b"")
            server.restart()
        clock.advance(pause_s)
    eventually(lambda: target(server)["pending"] == 0)
    assert [each.json["data"]["value"] for each in receiver.requests] == [1, 1, 1, 1, 2]
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == 2
    assert target(server)["state"] == "ok"


@pytest.mark.parametrize("form", ["seconds", "date", "telegram"])
def test_retry_after_holds_even_when_another_alert_fires(server, receiver, clock, form):
    until_ms = clock.now_ms() + 120_000
    said = {"seconds": 120, "date": formatdate(until_ms / 1000, usegmt=True)}
    headers = {"retry-after": said[form]} if form in said else {}
    receiver.answer = lambda _: (
        429,
        headers,
        b'{"parameters":{"retry_after":120}}' * (not headers),
    )
    add(server, "hook", receiver.url)
    log_notices(server, 1)
    after_failure(server, receiver, 1)
    log_notices(server, 2)
    assert target(server)["next_attempt_at"] == iso(until_ms)
    receiver.answer = lambda _: (200, {}, b"")
    clock.set(until_ms)
    assert receiver.wait_for(3)[1].headers["webhook-timestamp"] == str(until_ms // 1000)


def test_a_delivery_is_given_up_after_a_day_of_trying(server, receiver, clock):
    add(server, "hook", receiver.url)
    receiver.answer = lambda _: (500, {}, b"")
    log_notices(server, 1)
    for count, (pending, hours) in enumerate([(1, 23), (1, 1), (0, 0)], 1):
        shown = after_failure(server, receiver, count)
        assert (shown["pending"], shown["given_up"]) == (pending, 1 - pending)
        clock.advance(hours * 3600)


def test_a_message_that_is_always_refused_lets_later_ones_pass(server, receiver, clock):
    add(server, "hook", receiver.url)
    receiver.answer = lambda _: (400, {}, b"")
    log_notices(server, 1, 2)
    for count in range(1, 6):
        after_failure(server, receiver, count)
        clock.advance(60)
    assert receiver.wait_for(6)[5].json["data"]["value"] == 2


def test_a_hanging_target_delays_no_other_and_two_processes_send_once(
    database_url, serve, receiver
):
    first, _second = (serve(delivery_allow="127.0.0.1") for _ in range(2))
    released = threading.Event()
    receiver.answer = lambda path: (path == "/slow" and released.wait(), (200, {}, b""))[1]
    for name in ("slow", "quick"):
        add(first, name, f"{receiver.url}/{name}")
    log_notices(first, *range(10))
    assert {each.path for each in receiver.wait_for(10)} == {"/quick"}
    released.set()
    eventually(lambda: target(first, "slow")["pending"] == 0)
    assert [each.json["data"]["value"] for each in receiver.requests] == [*range(10)] * 2


def test_a_firing_goes_to_the_targets_it_names_or_else_the_default_ones(server, receiver):
    add(server, "usual", f"{receiver.url}/usual")
    add(server, "special", f"{receiver.url}/special", default=False)
    add(server.user("bob"), "special", f"{receiver.url}/bob")
    log_notices(server, notice(0, deliver_to=[]), 1, notice(2, deliver_to=["special"]))
    eventually(lambda: not any(target(server, name)["pending"] for name in ("usual", "special")))
    sent = {(each.path, each.json["data"]["value"]) for each in receiver.requests}
    assert sent == {("/usual", 1), ("/special", 2)}


def test_each_service_gets_its_own_request_and_text_stays_text(server, receiver):
    urls = {
        "telegram": "tgram://123:AB-c/-100200",
        "discord": "https://discord.com/api/webhooks/45/to-ken",
        "slack": "https://hooks.slack.com/services/T1/B2/c3",
        "cloud": "ntfy://my-topic",
        "own": f"ntfy://tk_1@127.0.0.1:{receiver.port}/trades",
    }
    for name, url in urls.items():
        add(server, name, url)
    log_notices(server, notice(1, extras=Extras("BTC\r\nX: é", "<!channel> @everyone *a*")))
    sent = {each.path: each for each in receiver.wait_for(5)}
    text = "BTC\r\nX: é\n<!channel> @everyone *a*"
    telegram = sent["/api.telegram.org/bot123:AB-c/sendMessage"]
    assert telegram.json == {"chat_id": "-100200", "text": text}
    discord = sent["/discord.com/api/webhooks/45/to-ken?wait=true"]
    assert discord.json == {"content": text, "allowed_mentions": {"parse": []}}
    assert "&lt;!channel&gt;" in sent["/hooks.slack.com/services/T1/B2/c3"].json["text"]
    assert sent["/ntfy.sh/my-topic"].body == b"<!channel> @everyone *a*"
    assert decode_header(sent["/trades"].headers["title"])[0][0].decode() == "BTC\r\nX: é"
    assert sent["/trades"].headers["authorization"] == "Bearer tk_1"


def test_mail_goes_through_the_operators_server(serve):
    mails = []

    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 here\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
                self.wfile.write(b"221 bye\r\n" if line.upper()[:4] == b"QUIT" else b"250 ok\r\n")

    without = serve()
    refused = without.http.post("/v1/targets", json={"name": "a", "url": "mailto:a@b.test"})
    assert "TAPELINE_SMTP_URL" in refused.text
    without.stop()  # It would share the database, and could take the delivery.

    with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as smtp:
        threading.Thread(target=smtp.handle_request, daemon=True).start()
        url = f"smtp://127.0.0.1:{smtp.server_address[1]}?from=alerts@desk.test"
        server = serve(smtp_url=url)
        add(server, "inbox", "mailto:me@desk.test")
        log_notices(server, notice(1, extras=Extras("Up\r\nBcc: x@y.test", "é")))
        mail = message_from_bytes(eventually(lambda: mails)[0], policy=policy.default)
    assert (mail["From"], mail["To"], mail["Bcc"]) == ("alerts@desk.test", "me@desk.test", None)
    assert mail.get_content().rstrip().endswith("é")


def test_a_url_is_never_shown_again_or_logged(server, receiver, caplog):
    caplog.set_level(logging.DEBUG, "tapeline")
    receiver.answer = lambda path: (404, {}, path.encode())
    shown = [
        add(server, "bot", "telegram://1:SECRET/2"),
        add(server, "hook", f"{receiver.url}/SECRET?SECRET"),
    ]
    log_notices(server, 1)
    eventually(lambda: all(target(server, name)["last_error"] for name in ("bot", "hook")))
    shown += [server.http.get("/v1/targets").text, server.http.post("/v1/targets/bot/test").text]
    for name, url in (("a", "tele://1:SECRET/2"), ("telegram://1:SECRET/2", "a")):
        shown.append(server.http.post("/v1/targets", json={"name": name, "url": url}).text)
    assert "HTTP 404" in caplog.text
    assert "SECRET" not in f"{shown}{caplog.text}"
    assert "whsec" not in shown[2]


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost/in",
        "https://user@10.0.0.1/",
        "http://[::ffff:169.254.169.254]/",
        "ntfy://192.168.1.2/topic",
        "https://discord.com@127.0.0.1/api/webhooks/1/a",
    ],
)
async def test_the_check_made_on_saving_refuses_a_private_address(url, clock):
    settings = Settings(offline=True)
    with pytest.raises(TapelineError, match="TAPELINE_DELIVERY_ALLOW"):
        await Sender(settings, Network(settings, clock), clock).check(parse_address(url))


def test_an_address_is_checked_again_at_each_delivery(serve, receiver):
    server = serve(delivery_allow="127.0.0.1")
    add(server, "hook", receiver.url)
    server.settings = server.settings.model_copy(update={"delivery_allow": ()})
    server.restart()
    log_notices(server, 1)
    assert "loopback" in eventually(lambda: target(server)["last_error"])
    assert receiver.requests == []
