// Pieces and wording that the pages share.

import { drawChart } from "./chart.js";
import { h, right } from "./dom.js";
import { dataTable } from "./tables.js";

const CENTS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const EXACT = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 18 });
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
export const PERIODS = {
  900: "15 min",
  3600: "1 hour",
  18000: "5 hours",
  86400: "24 hours",
  604800: "7 days",
  2592000: "30 days",
};

// Amounts stay strings, which Intl formats without passing through a float.
export const exactDollars = (amount) => EXACT.format(amount);
export const dollars = (amount) =>
  (Number(amount) !== 0 && Math.abs(amount) < 0.01 ? EXACT : CENTS).format(amount);
export const number = (count) => count.toLocaleString("en");

// Cells of a table. A download takes the exact value, and not what is shown.
export const money = (amount) => h("data", { value: amount }, dollars(amount));
export const counted = (count) => right(count != null && h("data", { value: count }, number(count)));

export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const at = UNITS.findIndex(([, size]) => whole >= size);
  if (at < 0) return "0s";
  const [[name, size], [nextName, nextSize] = []] = UNITS.slice(at);
  const rest = nextName && name !== "m" ? Math.floor((whole % size) / nextSize) : 0;
  return `${Math.floor(whole / size)}${name}${rest ? ` ${rest}${nextName}` : ""}`;
}

export const between = (from, to) => duration((new Date(to) - new Date(from)) / 1000);

/** The day of a moment in a zone, such as `2027-01-31`, which is how Swedish writes dates. */
export const dayOf = (time, zone = timeZone) =>
  new Date(time).toLocaleDateString("sv-SE", { timeZone: zone });

export function moment(time, withSeconds = false, zone = timeZone) {
  const [then, today] = [dayOf(time, zone), dayOf(Date.now(), zone)];
  const day = then !== today && { month: "short", day: "numeric" };
  const year = then.slice(0, 4) !== today.slice(0, 4) && { year: "numeric" };
  const clock = {
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
    ...(withSeconds && { second: "2-digit" }),
  };
  const shown = new Date(time).toLocaleString([], { ...year, ...day, ...clock, timeZone: zone });
  return h("time", { datetime: time, title: zone }, shown);
}

/** The address of a page. What is chosen on a page lives there, so Back and bookmarks work. */
export function address(page, params = {}) {
  const chosen = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return `#${page}${chosen.length ? "?" : ""}${new URLSearchParams(chosen)}`;
}

export const choices = (label, options, current, href) =>
  h(
    "nav.choices",
    { "aria-label": label },
    Object.entries(options).map(([value, text]) =>
      h("a", { href: href(value), "aria-current": value === String(current) && "true" }, text),
    ),
  );

export const periods = (page, params, current) =>
  choices("Period", PERIODS, current, (period) =>
    address(page, { ...params, period, offset: null, cursor: null }),
  );

export function searchBox(page, params, label) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address(page, {
      ...params,
      search: event.target.elements.search.value.trim(),
      offset: null,
      waiting: null,
    });
  };
  return h(
    "form",
    { onsubmit, role: "search" },
    h("input", {
      name: "search",
      type: "search",
      value: params.search,
      placeholder: label,
      "aria-label": label,
    }),
  );
}

/** `key` names the offset in the address, for a page that has several lists. */
export function pager(page, params, size, total, key = "offset") {
  const offset = Number(params[key] ?? 0);
  const step = (label, to) => h("a", { href: address(page, { ...params, [key]: to }) }, label);
  return (
    (total > size || offset > 0) &&
    h(
      ".pager",
      h(
        "span.quiet",
        `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + size, total))} of ${number(total)}`,
      ),
      offset > 0 && step("Previous", Math.max(0, offset - size)),
      offset + size < total && step("Next", offset + size),
    )
  );
}

export const heading = (title, ...tools) => h(".heading", h("h1", title), h(".buttons", tools));
export const card = (title, ...body) =>
  h("section.card", { "data-key": title, "aria-label": title }, h("h2", title), body);
export const nothing = (text) => h("p.quiet", text);
export const pill = (state, text = state) => h(`span.pill.${state}`, text);
export const name = (text) => h("span.name", text);
export const prose = (text) => (text ? h("span.prose", { title: text }, text) : null);
export const chartCard = (chart) => card(chart.title, h("p", chart.finding), drawChart(chart, dataTable));

export const leftOut = (shown, total, href) =>
  total > shown && h("a.more", { href }, `${number(total - shown)} more`);

export const facts = (pairs) =>
  h(
    "dl",
    Object.entries(pairs).map(
      ([term, value]) => value != null && value !== "" && [h("dt", term), h("dd", [value])],
    ),
  );

/** A name from the API, such as `needs_input` or `lease.broken`, in words. */
export const inWords = (key) => key.replaceAll(/[_.]/g, " ");
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

/** Text from the server, in which commands stand between backticks. */
export const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", part) : part));
