// Draws a chart spec. Sizes are percentages, so the text stays legible at any width.

import { h, right, table } from "./dom.js";

const NAMED = new Set(["working", "blocked", "idle", "limit"]);
const colour = (name, index) => (NAMED.has(name) ? name : `hue${index % 6}`);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const full = new Intl.NumberFormat("en", { maximumFractionDigits: 4 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const percent = (share) => `${(share * 100).toFixed(2)}%`;

const plainTable = ({ headings, items, row }) => table(headings, items.map(row));

/** `makeTable` lays out the chart's numbers. It is null where the page shows them already. */
export function drawChart(chart, makeTable = plainTable) {
  if (!chart.series.length) return null;
  const names = chart.full_categories ?? chart.categories;
  const figure = (value) => right(h("data", { value }, full.format(value)));
  const numbers = makeTable?.({
    name: chart.title,
    headings: [chart.over_time ? "When" : "Name", ...chart.series.map((series) => right(series.name))],
    items: names,
    row: (name, at) => [name, ...chart.series.map((series) => figure(series.values[at]))],
  });
  return h(
    ".chart",
    chart.over_time ? overTime(chart) : ranking(chart, names),
    h(
      ".legend",
      chart.series.length > 1 && legend(chart.series.map((series) => series.name)),
      h("span.quiet", chart.unit),
    ),
    numbers && h("details", h("summary", "Numbers"), numbers),
  );
}

export const legend = (names) => names.map((name, n) => h("span", h(`i.${colour(name, n)}`), name));

function roundUp(most) {
  const magnitude = 10 ** Math.floor(Math.log10(most || 1));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * magnitude >= most) * magnitude;
}

function overTime({ kind, stacked, series, categories, title }) {
  const columns = categories.map((_, at) => series.map(({ values }) => values[at]));
  const heights = stacked ? columns.map((values) => values.reduce((a, b) => a + b)) : columns.flat();
  const [least, most] = [Math.min(...heights), Math.max(...heights)];
  const bottom = least < 0 ? -roundUp(-least) : 0;
  const top = most > 0 || bottom === 0 ? roundUp(most) : 0;
  const range = top - bottom;
  const bar = (value) => ({
    height: percent(Math.abs(value) / range),
    bottom: percent((Math.min(0, value) - bottom) / range),
  });
  const column = (values, at) =>
    h(
      `.column.${stacked ? "stacked" : ""}`,
      {
        title: [categories[at], ...series.map(({ name }, n) => `${name}: ${full.format(values[n])}`)].join(
          "\n",
        ),
      },
      kind === "bar" && values.map((value, n) => h(`i.${colour(series[n].name, n)}`, { style: bar(value) })),
    );
  const line = ({ name }, n) =>
    h(`polyline.${colour(name, n)}`, {
      points: columns.map((values, at) => `${at + 0.5},${(100 * (top - values[n])) / range}`).join(" "),
    });
  const last = categories.length - 1;
  const middle = Math.floor(last / 2);
  return h(
    ".plot",
    { role: "img", "aria-label": title },
    h(
      ".levels",
      [top, (top + bottom) / 2, bottom].map((level) => h("span", compact.format(level))),
    ),
    h(
      ".area",
      kind !== "bar" &&
        h("svg", { viewBox: `0 0 ${categories.length} 100`, preserveAspectRatio: "none" }, series.map(line)),
      columns.map(column),
    ),
    h(
      ".times",
      h("span", categories[0]),
      middle > 0 &&
        h("span.middle", { style: { left: percent((middle + 0.5) / (last + 1)) } }, categories[middle]),
      last > 0 && h("span", categories[last]),
    ),
  );
}

function ranking({ series, unit }, names) {
  const figure = unit === "dollars" ? cents : full;
  const every = series.flatMap(({ values }) => values);
  const least = Math.min(0, ...every);
  const range = Math.max(0, ...every) - least || 1;
  const bar = (value) => ({
    width: percent(Math.abs(value) / range),
    marginLeft: percent((Math.min(0, value) - least) / range),
  });
  const row = (name, at) =>
    series.map(({ name: hue, values }, n) => [
      h("span.name", { title: name }, n === 0 && name),
      h("span", h(`i.${colour(hue, n)}`, { style: bar(values[at]) })),
      h("span.right", figure.format(values[at])),
    ]);
  return h(".ranking", names.map(row));
}
