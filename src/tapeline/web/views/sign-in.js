import { signIn } from "../api.js";
import { fill, h } from "../dom.js";
import { field, form, hint, input } from "../ui.js";

export function signInView(onSignedIn, problem) {
  const submit = ({ proof }) => signIn(proof).then(onSignedIn);
  const entry = form(
    "Sign in",
    submit,
    field("Code or API key", input("proof", { type: "password", required: true, autofocus: true })),
  );
  fill(entry.querySelector(".problem"), problem);
  return h(
    "main.sign-in",
    h(
      ".card",
      h("h1.brand", h("img", { src: "app/icon.svg", alt: "" }), "tapeline"),
      hint(
        "Open the link that ",
        h("code", "tapeline serve"),
        " printed, or get a code from ",
        h("code", "tapeline keys code"),
        " (with --demo, for a demo).",
      ),
      entry,
    ),
  );
}
