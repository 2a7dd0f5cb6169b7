// Signs in, shows the page that the address names, and draws it again whenever something happens.

import { agents } from "./agents.js";
import { approvals } from "./approvals.js";
import { audit } from "./audit.js";
import { budgets } from "./budgets.js";
import { h, patch, sleep, toast } from "./dom.js";
import { leases } from "./leases.js";
import { ledger } from "./ledger.js";
import { overview } from "./overview.js";
import { capitalised, moment, withCode } from "./parts.js";
import { query } from "./query.js";
import { NO_ANSWER, call, me, request } from "./server.js";
import { tasks } from "./tasks.js";
import { timeline } from "./timeline.js";

const TABS = { overview, timeline, leases, ledger, tasks, audit, query };
// The others hold the whole of a list that the overview begins.
const PAGES = { ...TABS, agents, approvals, budgets };
// Expiries and the budget's window move with no event, so a quiet page is drawn again this often too.
const QUIET_SECONDS = 5;
// However busy the fleet, a page is drawn no more often than this.
const BUSY_SECONDS = 1.5;
// An answer that is this late may never come, so the page stops passing for live.
const LATE_SECONDS = 8;

const byId = (id) => document.getElementById(id);
let draws = 0;
let drawnAt = null;
const lateAnswers = new Set();
let mustStartAgain = false;
// A browser's tabs share one cookie, so each tells the others when it signs in or out.
const otherTabs = new BroadcastChannel("session");

function route() {
  const [, page, search] = location.hash.match(/^#?(\w*)\??(.*)$/);
  return [Object.hasOwn(PAGES, page) ? page : "overview", Object.fromEntries(new URLSearchParams(search))];
}

function drawTop(current) {
  const link = (page) =>
    h("a", { href: `#${page}`, "aria-current": page === current && "page" }, capitalised(page));
  patch(
    byId("top"),
    h(".brand", h("img", { src: "static/icon.svg", alt: "", width: 24, height: 24 }), "Towline"),
    me.role && h("nav", { "aria-label": "Pages" }, Object.keys(TABS).map(link)),
    me.role &&
      h(".me", h("span.quiet", `${me.name} · ${me.role}`), h("button", { onclick: signOut }, "Sign out")),
  );
}

function showTrouble(text) {
  if (lateAnswers.size > 0) text ??= NO_ANSWER;
  byId("trouble").hidden = !text;
  patch(byId("trouble"), text, text && drawnAt && [" What is shown is from ", moment(drawnAt, true), "."]);
  byId("main").classList.toggle("stale", Boolean(text));
}

async function unlessLate(answer, seconds = LATE_SECONDS) {
  const timer = setTimeout(() => {
    lateAnswers.add(answer);
    showTrouble(NO_ANSWER);
  }, seconds * 1000);
  try {
    return await answer;
  } finally {
    clearTimeout(timer);
    if (lateAnswers.delete(answer)) showTrouble(null);
  }
}

function closeDialogs() {
  for (const box of document.querySelectorAll("dialog")) box.close();
}

/** Nothing of one person's stays in the tab for the next: no page, dialog, answer or question. */
function become(person) {
  if (person.id !== me.id) {
    if (me.id) history.replaceState(null, "", location.pathname);
    draws++;
    drawnAt = null;
    closeDialogs();
    for (const id of ["main", "toasts"]) byId(id).replaceChildren();
    dispatchEvent(new Event("person-changed"));
  }
  Object.assign(me, person);
}

function signedOut(why) {
  become({ id: null, name: null, role: null, user: null });
  drawTop();
  showTrouble(null);
  patch(byId("main"), h("section.card.door", h("h1", "Sign in"), h("p", withCode(why))));
}

async function signOut() {
  try {
    await request("sign-out", {}, { seconds: LATE_SECONDS });
  } catch (error) {
    return toast(`Signing out failed, so you may still be signed in. ${error.message} Try again.`);
  }
  otherTabs.postMessage("changed");
  signedOut("You have signed out.");
  await start();
}

async function draw() {
  if (!me.role) return;
  const [page, params] = route();
  const turn = ++draws;
  const show = (content) =>
    patch(byId("main"), h(".page", { "data-key": page, "data-address": location.hash }, content));
  document.title = `${capitalised(page)} · Towline`;
  drawTop(Object.hasOwn(TABS, page) ? page : "overview");
  try {
    const content = await unlessLate(Promise.resolve(PAGES[page](params)));
    if (turn !== draws) return;
    show(content);
    drawnAt = new Date().toISOString();
    showTrouble(null);
  } catch (error) {
    if (turn !== draws) return;
    if (error.code !== "invalid_request" && !(error instanceof RangeError)) return showTrouble(error.message);
    const back = h("a", { href: `#${page}` }, "Start again");
    show(h("section.card.door", h("h1", "This address cannot be shown"), h("p", error.message), back));
    showTrouble(null);
  }
}

/** Uses the link's code, if there is one, and asks who is signed in. `news` is why, for a tab in use. */
async function start(news) {
  const code = location.hash.match(/^#code=(.*)$/)?.[1];
  mustStartAgain = false;
  if (code !== undefined) {
    history.replaceState(null, "", location.pathname);
    await unlessLate(request("sign-in", { code })).catch((error) => (news = error.message));
    otherTabs.postMessage("changed");
  }
  const session = await unlessLate(request("session")).catch((error) => showTrouble(error.message));
  mustStartAgain = !session;
  if (!session) return;
  if (session.signed_out) return signedOut(news ?? session.signed_out);
  become(session);
  if (news) toast(withCode(news));
  await draw();
}

async function follow() {
  for (;;) {
    await Promise.all([sleep(BUSY_SECONDS), document.hidden || (mustStartAgain ? start() : drawAndWait())]);
  }
}

async function drawAndWait() {
  if (!me.role) return;
  try {
    // The cursor is taken before the drawing, so that nothing which happens during it is missed.
    const [{ cursor }, session] = await unlessLate(Promise.all([call("events.list"), request("session")]));
    // A person's role may change while they are signed in.
    if (session.id === me.id) become(session);
    await draw();
    const next = call("events.list", { cursor, limit: 1, wait_seconds: QUIET_SECONDS });
    await unlessLate(next, QUIET_SECONDS + LATE_SECONDS);
  } catch (error) {
    if (me.role && !["someone_else", "unauthenticated"].includes(error.code)) showTrouble(error.message);
  }
}

otherTabs.onmessage = () => start();
addEventListener("refresh", draw);
addEventListener("session-ended", ({ detail }) => {
  signedOut(detail.message);
  if (detail.code === "someone_else") start(detail.message);
});
addEventListener("hashchange", async ({ oldURL }) => {
  if (location.hash.startsWith("#code=")) return start();
  // On a phone, people leave a dialog with Back.
  closeDialogs();
  await draw();
  if (new URL(oldURL).hash.split("?")[0] !== location.hash.split("?")[0]) {
    byId("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
});
await start();
follow();
