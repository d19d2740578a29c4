// What the views share: who is signed in, what this browser remembers, and the pace of polling.
import { queryString } from "./api.js";

const METERED_MS = 60_000;

export const state = {
  /** GET /v1/me */
  me: null,
  /** Fields that one view fills in for the next. */
  handover: null,
};

const storageKey = (name) => `tapeline.${state.me.account}.${name}`;
export const recall = (name) => JSON.parse(localStorage.getItem(storageKey(name)));
export const remember = (name, value) =>
  localStorage.setItem(storageKey(name), JSON.stringify(value));
export const may = (scope) => state.me.scopes.includes(scope);

export const link = (view, query) => `#/${view}${queryString(query)}`;

export function go(view, handover = null) {
  state.handover = handover;
  location.hash = link(view);
}

/** Repeats `work` while the tab is in view; seldom on a plan that counts requests. */
export async function poll(work, everyMs, signal) {
  const { requests_per_minute, requests_per_month } = state.me.plan;
  const pauseMs = requests_per_minute || requests_per_month ? METERED_MS : everyMs;
  while (!signal.aborted) {
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    if (!signal.aborted && !document.hidden) await work();
  }
}
