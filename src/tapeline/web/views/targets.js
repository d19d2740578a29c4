// Where firings are delivered, and how that is going.
import { all, path, post, remove } from "../api.js";
import { h } from "../dom.js";
import { badge, time } from "../format.js";
import {
  action,
  card,
  check,
  field,
  form,
  hint,
  input,
  loaded,
  notes,
  secret,
  table,
  toast,
} from "../ui.js";

export function targetCards(live) {
  async function test({ name }) {
    const { delivered, error } = await post(path`targets/${name}/test`, {});
    toast(delivered ? `${name} took the test message.` : error, delivered ? "up" : "down");
    await list.refresh();
  }

  async function drop({ name }) {
    await remove(path`targets/${name}`);
    await list.refresh();
  }

  async function add(values, element) {
    const saved = await post("targets", values);
    element.reset();
    await list.refresh();
    return [
      h("p.up", `Saved ${saved.name}.`),
      saved.test && !saved.test.delivered && notes([`The test failed. ${saved.test.error}`]),
      saved.signing_secret && secret("Its signing secret", saved.signing_secret),
    ];
  }

  const cells = {
    Name: (one) => [one.name, one.default && hint("default")],
    To: (one) => [one.service, hint(one.to)],
    State: (one) =>
      h(
        ".wrap",
        badge(one.state),
        one.last_error && hint(one.last_error),
        one.next_attempt_at && hint(`Next try ${time(one.next_attempt_at)}`),
      ),
    Pending: "pending",
    "Given up": "given_up",
    "Last delivered": "last_delivered_at",
    _Actions: (one) => [
      action("Test", () => test(one), { about: one.name }),
      action("Remove", () => drop(one), {
        about: one.name,
        ask: `Remove ${one.name}, and what is pending for it?`,
      }),
    ],
  };
  const list = loaded(
    () => all("targets"),
    (rows) => table(rows, cells, "No targets, so firings reach only this page and connected apps."),
    live,
  );
  const adding = form(
    "Add target",
    add,
    field("Name", input("name", { required: true, placeholder: "phone" })),
    field("URL", input("url", { required: true, placeholder: "ntfy://a-topic-nobody-can-guess" })),
    hint(
      "A webhook (Discord's and Slack's too), telegram://BOT_TOKEN/CHAT_ID, ntfy://TOPIC or mailto:ADDRESS.",
    ),
    check("Gets the alerts that name no target", "default", true),
    check("Send a test message now", "test", true),
  );
  return { listing: card("Deliveries", list), adding: card("New delivery target", adding) };
}
