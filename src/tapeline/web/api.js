// The REST routes, called with the session's token.

const SESSION = "tapeline.session";

export const session = () => JSON.parse(localStorage.getItem(SESSION));

/** The server's address as this browser reaches it, with any prefix that a proxy adds. */
export const serverUrl = () => new URL(".", location).href.replace(/\/$/, "");

/** path`runs/${id}` escapes what is put in. */
export const path = (texts, ...values) =>
  String.raw({ raw: texts }, ...values.map(encodeURIComponent));

export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function send(method, route, { query, body, signal, token = session()?.token } = {}) {
  const url = `v1/${route}${queryString(query)}`;
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  if (body && !(body instanceof FormData)) {
    [body, headers["content-type"]] = [JSON.stringify(body), "application/json"];
  }
  const reply = await fetch(url, { method, headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Is it running?");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && token && token === session()?.token) forgetSession();
  const { error } = await reply.json().catch(() => ({}));
  throw new Error(error?.message ?? `The server answered with HTTP ${reply.status}.`);
}

export const call = async (method, route, options) => (await send(method, route, options)).json();
export const get = (route, query, signal) => call("GET", route, { query, signal });
export const post = (route, body, signal) => call("POST", route, { body, signal });
export const remove = (route, query) => call("DELETE", route, { query });

/** Every page of a list. Some lists are bare, with the cursor in their last row. */
export async function all(route, query = {}, key = "data") {
  const rows = [];
  let cursor;
  do {
    const page = await get(route, { ...query, cursor });
    rows.push(...(Array.isArray(page) ? page : page[key]));
    cursor = (Array.isArray(page) ? page.at(-1) : page)?.next_cursor;
  } while (cursor);
  return rows;
}

/** A key is traded for a code at once, so that the browser keeps only a session that expires. */
export async function signIn(codeOrKey) {
  let code = codeOrKey.trim();
  if (code.startsWith("tl_"))
    ({ code } = await call("POST", "auth/codes", { token: code, body: {} }));
  const { id, token } = await call("POST", "auth/session", { token: null, body: { code } });
  localStorage.setItem(SESSION, JSON.stringify({ id, token }));
}

export async function signOut() {
  await remove(path`apps/${session().id}`).finally(forgetSession);
}

function forgetSession() {
  localStorage.removeItem(SESSION);
  dispatchEvent(new Event("signedout"));
}
