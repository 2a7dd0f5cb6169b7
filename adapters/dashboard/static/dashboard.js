// Signs in, shows the page that the address names, and draws it again whenever something happens.

import { audit } from "./audit.js";
import { h, patch, sleep } from "./dom.js";
import { leases } from "./leases.js";
import { ledger } from "./ledger.js";
import { overview } from "./overview.js";
import { withCode } from "./parts.js";
import { query } from "./query.js";
import { call, me, request } from "./server.js";
import { tasks } from "./tasks.js";
import { timeline } from "./timeline.js";

const PAGES = { overview, timeline, leases, ledger, tasks, audit, query };
// Expiries and the budget's window move with no event, so a quiet page is drawn again this often too.
const QUIET_SECONDS = 5;
// However busy the fleet, a page is drawn no more often than this.
const BUSY_SECONDS = 1.5;

const byId = (id) => document.getElementById(id);
const titled = (page) => page[0].toUpperCase() + page.slice(1);
let draws = 0;

function route() {
  const [, page, search] = location.hash.match(/^#?(\w*)\??(.*)$/);
  return [Object.hasOwn(PAGES, page) ? page : "overview", Object.fromEntries(new URLSearchParams(search))];
}

function drawTop(current) {
  const link = (page) =>
    h("a", { href: `#${page}`, "aria-current": page === current && "page" }, titled(page));
  const signOut = () => request("sign-out").then(start);
  patch(
    byId("top"),
    h(".brand", h("img", { src: "static/icon.svg", alt: "", width: 24, height: 24 }), "Towline"),
    me.role && h("nav", { "aria-label": "Pages" }, Object.keys(PAGES).map(link)),
    me.role &&
      h(".me", h("span.quiet", `${me.name} · ${me.role}`), h("button", { onclick: signOut }, "Sign out")),
  );
}

function showTrouble(text) {
  Object.assign(byId("trouble"), { hidden: !text, textContent: text ?? "" });
}

function signedOut(why) {
  me.role = null;
  draws++;
  drawTop();
  showTrouble(null);
  patch(byId("main"), h("section.card.door", h("h1", "Sign in"), h("p", withCode(why))));
}

async function draw() {
  if (!me.role) return;
  const [page, params] = route();
  const turn = ++draws;
  document.title = `${titled(page)} · Towline`;
  drawTop(page);
  try {
    const content = await PAGES[page](params);
    if (turn !== draws) return;
    patch(byId("main"), h(".page", { "data-key": page, "data-address": location.hash }, content));
    showTrouble(null);
  } catch (error) {
    if (turn !== draws) return;
    if (error.code === "unauthenticated") return signedOut(error.message);
    showTrouble(`${error.message} What is shown may be out of date.`);
  }
}

async function start() {
  const code = location.hash.match(/^#code=(.*)$/)?.[1];
  let refusal = null;
  if (code !== undefined) {
    history.replaceState(null, "", location.pathname);
    await request("sign-in", { code }).catch((error) => (refusal = error.message));
  }
  const session = await request("session").catch((error) => ({ signed_out: error.message }));
  if (session.signed_out) return signedOut(refusal ?? session.signed_out);
  Object.assign(me, session);
  await draw();
}

async function follow() {
  for (;;) {
    const rested = sleep(BUSY_SECONDS);
    if (me.role && !document.hidden) await drawAndWait();
    await rested;
  }
}

async function drawAndWait() {
  // The cursor is taken before the drawing, so that nothing which happens during it is missed.
  const start = await call("events.list").catch(() => null);
  await draw();
  if (start && me.role)
    await call("events.list", { cursor: start.cursor, limit: 1, wait_seconds: QUIET_SECONDS }).catch(
      () => null,
    );
}

addEventListener("refresh", draw);
addEventListener("hashchange", async ({ oldURL }) => {
  if (location.hash.startsWith("#code=")) return start();
  await draw();
  if (new URL(oldURL).hash.split("?")[0] !== location.hash.split("?")[0]) {
    byId("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
});
await start();
follow();
