// A table that can be downloaded as CSV, with the rows of all its pages.

import { h, table, toast } from "./dom.js";
import { request } from "./server.js";

export const LARGEST_PAGE = 1000;
// Of rows sent to be written at once. The server limits a request's bytes and its values.
const BATCH_CHARS = 100_000;

const downloading = new Set();

/**
 * `row(item)` gives an item's cells, and `foot` goes under the table. `download` says how the file differs
 * from the screen: `pages()` yields every item, a list at a time, and it may have its own `headings` and `row`.
 */
export function dataTable({ name, headings, items, row, foot, download }) {
  const file = { name, headings, row, pages: () => [items], ...download };
  const onclick = async () => {
    if (downloading.has(name)) return;
    downloading.add(name);
    const slow = setTimeout(() => toast("The file is being put together. Keep this tab open."), 2000);
    await save(file).catch((error) => toast(`Nothing was downloaded. ${error.message}`));
    clearTimeout(slow);
    downloading.delete(name);
  };
  const button = h("button.link", { onclick, "aria-label": `Download CSV of ${name}` }, "Download CSV");
  return [table(headings, items.map(row)), h(".under", button, foot)];
}

/** The pages of a list, from `load(offset, limit)`. */
export async function* byOffset(load, limit = LARGEST_PAGE) {
  for (let offset = 0; ; offset += limit) {
    const items = await load(offset, limit);
    yield items;
    if (items.length < limit) return;
  }
}

/** A key keeps a row's buttons with their own item when the list changes under the pointer. */
export const keyed = (key, cells) => Object.assign(cells, { key });

async function save({ name, headings, row, pages }) {
  const titles = headings.map(asText);
  // A column with no heading holds buttons or a bar.
  const texts = (cells) => cells.filter((_, n) => headings[n] !== "").map(asText);
  // Without a byte order mark, Excel misreads UTF-8.
  const parts = ["\ufeff"];
  let [batch, size] = [[titles.filter((_, n) => headings[n] !== "")], 0];
  const write = async () => {
    parts.push(new Blob([(await request("csv", { rows: batch })).lines]));
    [batch, size] = [[], 0];
  };
  for await (const items of pages()) {
    for (const cells of items.map(row).map(texts)) {
      batch.push(cells);
      size += JSON.stringify(cells).length;
      if (size > BATCH_CHARS) await write();
    }
  }
  await write();
  const href = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
  h("a", { href, download: `${name.toLowerCase().replaceAll(/[^\p{L}\p{N}]+/gu, "-")}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function asText(content) {
  if (content == null || content === false) return "";
  if (content.right) return asText(content.right);
  if (Array.isArray(content)) {
    const pieces = content.map(asText).filter(Boolean);
    return pieces.length === 1 ? pieces[0] : pieces.map((piece) => piece.trim()).join(" ");
  }
  if (!(content instanceof Node)) return String(content);
  if (content instanceof Text) return content.data;
  if (content.matches("data")) return content.value;
  if (content.matches("time"))
    return new Date(content.dateTime).toLocaleString("sv-SE", { timeZoneName: "short" });
  return asText([...content.childNodes]);
}
