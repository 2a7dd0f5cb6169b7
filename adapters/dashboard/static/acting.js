// How a button performs an operation: it asks first if it must, and acts once however often it is tried.

import { dialog, h, toast } from "./dom.js";
import { capitalised } from "./parts.js";
import { call, redraw, request } from "./server.js";

const PATIENCE_SECONDS = 20;
const NO_ANSWER = "No answer came, so this may or may not have been done. Try again: it is never done twice.";
const ALREADY_DONE = "Your first try did arrive, as it was then. To do this as well, press the button again.";

// The idempotency key of each button or form whose last try had no answer, and those that await one now.
const unanswered = new WeakMap();
const underWay = new WeakSet();

// By the second click of a double click, another button may lie under the pointer.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

/** `reads` names how the server is to read the text, and `most` is how many characters it may have. */
export function field(label, name, { tag = "input", reads, most, hint, ...options } = {}) {
  const data = { "data-label": label, "data-reads": reads, "data-most": most };
  const input = h(tag, { name, required: true, autocomplete: "off", ...data, ...options });
  return h("div", h("label.field", label, input), hint && h("p.hint", hint));
}

/** A field's value. Nothing is cut off or guessed: what cannot be used whole is refused. */
async function valueOf({ value, required, dataset: { label, reads, most } }) {
  if (!value.trim() && required) throw new Error(`“${label}” cannot be left blank.`);
  if (!value.trim()) return null;
  const length = [...value].length;
  if (length > most) throw new Error(`That has ${length} characters, and may have at most ${most}.`);
  if (!reads) return value;
  return (await request("read", { kind: reads, text: value }, { seconds: PATIENCE_SECONDS })).value;
}

// `crypto.randomUUID` is missing from pages that are served over plain HTTP.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

async function callOnce(source, operation, args) {
  const key = unanswered.get(source) ?? newKey();
  unanswered.set(source, key);
  try {
    const answer = await call(operation, args, { key, seconds: PATIENCE_SECONDS });
    unanswered.delete(source);
    return answer;
  } catch (error) {
    if (error.code !== "idempotency_key_reused") throw error.code ? error : new Error(NO_ANSWER);
    unanswered.delete(source);
    throw new Error(ALREADY_DONE);
  }
}

/**
 * `form` is what to ask first, if anything, and `args` turns its values into the operation's input.
 * `done(answer)` says what happened.
 */
export function action(label, { about, operation, args, form, danger, done = (answer) => answer.message }) {
  const perform = async (source, fields) => {
    if (underWay.has(source)) return;
    underWay.add(source);
    try {
      const values = {};
      for (const input of fields) values[input.name] = await valueOf(input);
      toast(done(await callOnce(source, operation, args(values))));
      redraw();
    } finally {
      underWay.delete(source);
    }
  };
  const title = about ? `${label} ${about}` : label;
  const ask = () => {
    const submit = (filled) =>
      perform(filled, filled.querySelectorAll("[name]")).catch((error) => capitalised(error.message));
    // What is typed replaces a suggested value, and is never added to it.
    dialog({ title, body: form(), yes: label, danger, submit }).querySelector("input")?.select();
  };
  const act = (event) => perform(event.currentTarget, []).catch((error) => toast(error.message));
  // With this key, a redraw keeps the same button for the same action, and no other.
  const options = { onclick: form ? ask : act, "aria-label": title, "data-key": title };
  return h(`button.${danger ? "danger" : ""}`, options, label);
}
