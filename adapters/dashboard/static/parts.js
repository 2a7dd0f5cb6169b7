// Pieces and wording that the pages share.

import { drawChart } from "./chart.js";
import { h } from "./dom.js";

const CENTS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const EXACT = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 9 });
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
const PERIODS = {
  900: "15 min",
  3600: "1 hour",
  18000: "5 hours",
  86400: "24 hours",
  604800: "7 days",
  2592000: "30 days",
};

// Amounts stay strings, which Intl formats without passing through a float.
export const exactDollars = (amount) => EXACT.format(amount);
export const dollars = (amount) => (Number(amount) !== 0 && Math.abs(amount) < 0.01 ? EXACT : CENTS).format(amount);
export const number = (count) => count.toLocaleString("en");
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

export function moment(time, withSeconds = false) {
  const date = new Date(time);
  const day = date.toDateString() !== new Date().toDateString() && { month: "short", day: "numeric" };
  const clock = {
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
    ...(withSeconds && { second: "2-digit" }),
  };
  return h("time", { datetime: time }, date.toLocaleString([], { ...day, ...clock }));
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

export function pager(page, params, size, total) {
  const offset = Number(params.offset ?? 0);
  const step = (label, to) => h("a", { href: address(page, { ...params, offset: to }) }, label);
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
export const chartCard = (chart) => card(chart.title, h("p", chart.finding), drawChart(chart));

export const leftOut = (shown, total, href) =>
  total > shown &&
  h("p.more", href ? h("a", { href }, `${number(total - shown)} more`) : `${number(total - shown)} more`);

export const facts = (pairs) =>
  h(
    "dl",
    Object.entries(pairs).map(
      ([term, value]) => value != null && value !== "" && [h("dt", term), h("dd", [value])],
    ),
  );

/** Text from the server, in which commands stand between backticks. */
export const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", part) : part));
