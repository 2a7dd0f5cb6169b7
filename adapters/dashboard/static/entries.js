// The ledger's entries, and the sum behind each amount.

import { dialog, h, right, table, toast } from "./dom.js";
import { learnPeople, learnTasks, personName, taskName } from "./names.js";
import {
  address,
  capitalised,
  card,
  counted,
  exactDollars,
  facts,
  inWords,
  moment,
  name,
  nothing,
  number,
  pill,
} from "./parts.js";
import { call } from "./server.js";
import { LARGEST_PAGE, dataTable, keyed } from "./tables.js";

const PER = { 1000: "thousand", 3600: "hour", 1000000: "million", 1000000000: "billion" };
const ADJUSTMENTS = { void: "Voided, so taken back", merge: "Booked twice, so taken back" };

export async function loadEntries(asked) {
  const journal = await call("ledger.entries", asked);
  await Promise.all([
    learnPeople(journal.entries.map(({ owner }) => owner)),
    learnTasks(journal.entries.map(({ task_id }) => task_id)),
  ]);
  return journal;
}

export function entriesCard(journal, { params, download, title, zone }) {
  const step = (label, cursor) => h("a", { href: address("ledger", { ...params, cursor }) }, label);
  const foot = h(
    ".pager",
    params.cursor && step("Latest", null),
    journal.cursor && step("Older", journal.cursor),
  );
  const row = (entry) =>
    keyed(entry.entry_id, [
      moment(entry.at, true, zone),
      name(entry.identity ?? entry.agent),
      [entry.model && name(entry.model), entry.estimated && pill("warn", "estimated")],
      inWords(entry.kind),
      counted(entry.input_tokens),
      counted(entry.output_tokens),
      right(h("button.link", { onclick: () => showEntry(entry, zone) }, exactDollars(entry.amount))),
    ]);
  return card(
    "Entries",
    journal.entries.length
      ? dataTable({
          name: `entries ${title}`,
          headings: [
            "When",
            "Agent",
            "Model",
            "Kind",
            right("Tokens in"),
            right("Tokens out"),
            right("Amount"),
          ],
          items: journal.entries,
          row,
          foot,
          download: entryFile(download, zone),
        })
      : [nothing("Nothing was spent in this period."), foot],
  );
}

function entryFile(selection, zone) {
  const clock = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium", timeZone: zone });
  const columns = {
    Entry: (entry) => entry.entry_id,
    [`When (${zone})`]: (entry) => clock.format(new Date(entry.at)),
    Kind: (entry) => inWords(entry.kind),
    Agent: (entry) => entry.agent,
    Identity: (entry) => entry.identity,
    Owner: (entry) => personName(entry.owner),
    Project: (entry) => entry.project,
    Task: (entry) => taskName(entry.task_id),
    Provider: (entry) => entry.provider,
    Model: (entry) => entry.model,
    "Tokens in": (entry) => entry.input_tokens,
    "Tokens out": (entry) => entry.output_tokens,
    "Amount (USD)": (entry) => entry.amount,
    "Flat-rate plan": (entry) => (entry.notional ? "yes" : "no"),
    Estimated: (entry) => (entry.estimated ? "yes" : "no"),
    Response: (entry) => entry.response,
    "Corrects entry": (entry) => entry.corrects,
  };
  async function* pages() {
    let cursor = null;
    do {
      const page = await loadEntries({ ...selection, cursor, limit: LARGEST_PAGE });
      yield page.entries;
      cursor = page.cursor;
    } while (cursor);
  }
  return {
    headings: Object.keys(columns),
    row: (entry) => Object.values(columns).map((of) => of(entry)),
    pages,
  };
}

async function showEntry(entry, zone) {
  const sum = await call("ledger.explain", { entry_id: entry.entry_id }).catch((error) =>
    toast(error.message),
  );
  if (!sum) return;
  const total = (label, amount) => [label, null, null, right(exactDollars(amount))];
  const rows = sum.lines.map(({ unit, count, rate_usd, per, usd }) => [
    capitalised(unit),
    right(number(count)),
    right(`× ${exactDollars(rate_usd)}`, h("span.quiet", ` per ${PER[per] ?? number(per)}`)),
    right(exactDollars(usd)),
  ]);
  if (!rows.length)
    rows.push(total(entry.rates ? "Nothing that has a price" : "As the reporter stated", sum.response_usd));
  if (Number(sum.adjustment_usd)) {
    rows.push(total("Less what other entries had booked", sum.adjustment_usd));
    if (ADJUSTMENTS[entry.kind]) rows.splice(0, Infinity, total(ADJUSTMENTS[entry.kind], sum.amount_usd));
  }
  rows.push(total("This entry", sum.amount_usd));
  const body = [
    h(".sum", table(["For", right("Count"), right("Rate"), right("Amount")], rows)),
    entry.estimated && h("p.quiet", "The price is an estimate: these rates are not known to be the model's."),
    entry.notional && h("p.quiet", "A flat-rate plan covers this, so nobody is owed it."),
    facts({
      When: moment(entry.at, true, zone),
      Agent: entry.identity ?? entry.agent,
      Owner: personName(entry.owner),
      Task: taskName(entry.task_id),
      Project: entry.project,
      Model: [entry.provider, entry.model].filter(Boolean).join(" / "),
      Response: entry.response,
      Corrects: entry.corrects && `entry ${entry.corrects}`,
      Accounts: `debit ${entry.debit}, credit ${entry.credit}`,
    }),
  ];
  dialog({ title: `Entry ${entry.entry_id}`, body, no: "Close" }).classList.add("wide");
}
