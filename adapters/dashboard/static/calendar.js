// The ledger's period: so many seconds back from now, or the days `from` and `to`, which begin in a `zone`.

import { h } from "./dom.js";
import { PERIODS, choices, dayOf, duration, timeZone } from "./parts.js";
import { me } from "./server.js";

const DEFAULT_SECONDS = 18000;
const MONTHS_OFFERED = 24;
export const ALL_TIME = 100 * 366 * 86400;
const LENGTHS = { ...Object.fromEntries(Object.entries(PERIODS).slice(1)), [ALL_TIME]: "All time" };

// A day is text, such as 2027-01-31. Arithmetic on it is done in UTC, where no day is shorter than another.
const written = (day, options) => new Date(day).toLocaleDateString([], { ...options, timeZone: "UTC" });
const dayAt = (year, month, day) => dayOf(Date.UTC(year, month - 1, day), "UTC");
const partsOf = (day) => day.split("-").map(Number);

export const dayName = (day) => written(day, { dateStyle: "medium" });
const monthName = (day) => written(day, { month: "long", year: "numeric" });

function monthOf(day, monthsBack = 0) {
  const [year, month] = partsOf(day);
  return { from: dayAt(year, month - monthsBack, 1), to: dayAt(year, month - monthsBack + 1, 0) };
}

const isMonth = ({ from, to }) => from && from === monthOf(from).from && to === monthOf(from).to;
const secondsOf = ({ from, to, period }) => (from || to ? null : Number(period ?? DEFAULT_SECONDS));

export const zoneOf = (params) => params.zone ?? timeZone;

/** The period that a budget counts. */
export function periodOf({ period, window_seconds }) {
  if (!period) return { period: window_seconds };
  const today = dayOf(Date.now(), me.budget_zone);
  const [year, month, day] = partsOf(today);
  const monday = day - ((new Date(today).getUTCDay() + 6) % 7);
  const week = { from: dayAt(year, month, monday), to: dayAt(year, month, monday + 6) };
  return {
    ...{ day: { from: today, to: today }, week, month: monthOf(today) }[period],
    zone: me.budget_zone,
  };
}

/** For the ledger's operations. A `day` that was drilled into narrows the period, and does not replace it. */
export const stretchOf = (params) => ({
  period_seconds: secondsOf(params),
  first_day: params.day ?? params.from,
  last_day: params.day ?? params.to,
  time_zone: zoneOf(params),
});

export function periodName(params) {
  const [{ from, to }, seconds] = [params, secondsOf(params)];
  if (seconds) return seconds === ALL_TIME ? "All time" : `The last ${PERIODS[seconds] ?? duration(seconds)}`;
  if (isMonth(params)) return monthName(from);
  if (from && to) return from === to ? dayName(from) : `${dayName(from)} to ${dayName(to)}`;
  return from ? `Since ${dayName(from)}` : `Up to ${dayName(to)}`;
}

/** `here(changes)` gives this page's address with some of its choices changed. */
export function periodPicker(params, here) {
  const choose = (period) => here({ period: null, from: null, to: null, day: null, ...period });
  const today = dayOf(Date.now(), zoneOf(params));
  const months = Array.from({ length: MONTHS_OFFERED }, (_, back) => monthOf(today, back).from);
  const current = isMonth(params) ? params.from : "";
  if (current && !months.includes(current)) months.push(current);
  const month = h(
    "select",
    {
      "aria-label": "Month",
      "data-key": `month ${current}`,
      onchange: ({ target }) => (location.hash = choose(target.value && monthOf(target.value))),
    },
    h("option", { value: "" }, "Month…"),
    months.map((day) => h("option", { value: day, selected: day === current }, monthName(day))),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    const [from, to] = ["from", "to"].map((name) => event.target.elements[name].value);
    location.hash = choose(from && to && from > to ? { from: to, to: from } : { from, to });
  };
  const date = (label, name) =>
    h(
      "label",
      h("span.quiet", label),
      h("input", { type: "date", name, value: params[name], max: "9999-12-31" }),
    );
  const range = h(
    "form.range",
    { onsubmit, "data-key": `range ${params.from} ${params.to}` },
    date("From", "from"),
    date("To", "to"),
    h("button", "Show"),
  );
  return h(
    ".period",
    choices("Period", LENGTHS, secondsOf(params), (period) => choose({ period })),
    month,
    range,
  );
}

export function zoneNote(params, here) {
  const zone = zoneOf(params);
  const other = zone === timeZone ? me.budget_zone : timeZone;
  const whose = other === timeZone ? "your own" : "as the budgets do";
  return h(
    "p.quiet",
    `Days and times are in ${zone}. `,
    other !== zone && h("a", { href: here({ zone: other }) }, `Use ${other}, ${whose}`),
  );
}
