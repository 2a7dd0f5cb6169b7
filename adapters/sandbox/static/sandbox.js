import { drawBlocks } from "./blocks.js";
import { dialog, h, patch, post, sleep, toast } from "./dom.js";
import { clock, emoji, mrkdwn, names } from "./text.js";

const SUGGESTIONS = [
  "/towline",
  "/towline status",
  "/towline stats",
  "/towline budget set 100",
  "/towline query sum revenue by region from sales",
];
const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const byId = (id) => document.getElementById(id);

// These last as long as the tab, so a reload changes nothing.
const kept = JSON.parse(sessionStorage.getItem("sandbox") ?? "{}");
const { place = { user: "U0ADMIN", channel: "C0AGENTS", home: false, thread: null } } = kept;
// By person and conversation: what was typed and not sent, and the `ts` of the last message read.
const { drafts = {}, read = {} } = kept;
const keep = () => sessionStorage.setItem("sandbox", JSON.stringify({ place, drafts, read }));
const keyOf = (conversation) => `${place.user} ${conversation}`;

let seen = null;
let drawn = "";
let looks = 0;
let modal = null;

async function gesture(kind, more) {
  const response = await post("gesture", {
    kind,
    user: place.user,
    channel: place.channel,
    time_zone: TIME_ZONE,
    ...more,
  });
  return response.json();
}

async function perform(kind, more) {
  // Whoever types wants to see the answer, wherever they had scrolled to.
  if (kind === "type") byId(more.thread_ts ? "thread" : "main").querySelector(".messages").scrollTop = 1e9;
  const answer = await gesture(kind, more).catch(() => ({ problem: "The sandbox has stopped." }));
  if (answer.problem) toast(answer.problem);
  look();
  return answer;
}

async function look() {
  const turn = ++looks;
  const latest = await gesture("look").catch(() => null);
  if (turn !== looks) return;
  byId("banner").classList.toggle("stopped", !latest);
  const picture = JSON.stringify([latest, place]);
  if (!latest || picture === drawn) return;
  const known = new Set(seen?.messages.map((message) => message.ts));
  const isSamePlace = seen?.user === latest.user && seen.channel === latest.channel;
  const answer = isSamePlace && latest.messages.findLast(({ ts, recipient }) => recipient && !known.has(ts));
  // An answer in a thread would otherwise stay out of sight.
  if (answer?.thread_ts) place.thread = answer.thread_ts;
  [seen, drawn] = [latest, picture];
  for (const { id, real_name, name } of [...seen.people, ...seen.channels]) names.set(id, real_name ?? name);
  draw();
  if (answer) document.querySelector(`article[data-key="${answer.ts}"]`)?.scrollIntoView({ block: "start" });
}

function go(changes) {
  Object.assign(place, { home: false, thread: null }, changes);
  return place.home ? perform("open_home") : look();
}

function draw() {
  const scrollers = () => [...document.querySelectorAll(".messages")];
  const reading = scrollers().filter((list) => list.scrollHeight - list.scrollTop - list.clientHeight > 40);
  if (!place.home) read[keyOf(place.channel)] = seen.messages.at(-1)?.ts;
  if (place.thread) read[keyOf(place.thread)] = seen.messages.at(-1)?.ts;
  keep();
  patch(byId("sidebar"), sidebar());
  patch(byId("main"), place.home ? home() : conversation());
  byId("thread").hidden = !place.thread;
  patch(byId("thread"), place.thread && thread());
  for (const list of scrollers()) if (!reading.includes(list)) list.scrollTop = list.scrollHeight;
  drawModal();
}

/** A mark for a channel or a thread, if others have written there since this person last looked. */
function unread(conversation, messages) {
  const since = read[keyOf(conversation)] ?? "";
  const count = messages.filter(({ ts, user }) => ts > since && user !== place.user).length;
  return count > 0 && h("span.unread", `${count} new`);
}

function sidebar() {
  const item = (label, current, changes) =>
    h("button", { "aria-current": current && "page", onclick: () => go(changes) }, label);
  const conversation = (label, channel) =>
    item([label, unread(channel, seen.arrivals[channel])], !place.home && place.channel === channel, {
      channel,
    });
  const role = (person) =>
    h("option", { value: person.id, selected: person.id === place.user }, person.real_name);
  const onchange = ({ target }) => go({ user: target.value, channel: "C0AGENTS" });
  return [
    h(".brand", h("img", { src: "static/icon.svg", alt: "", width: 24, height: 24 }), "Towline"),
    h("p", "Channels"),
    seen.channels.map(({ id, name }) => conversation(`# ${name}`, id)),
    h("p", "App"),
    item("Home", place.home, { home: true }),
    conversation("Messages", seen.direct),
    seen.has_dashboard && h("button", { onclick: openDashboard }, "Dashboard ↗"),
    h(
      "label",
      "You are",
      h("select", { onchange }, seen.people.filter((person) => !person.is_bot).map(role)),
    ),
  ];
}

async function openDashboard() {
  // A tab opened after an await would count as a pop-up.
  const tab = window.open();
  tab.opener = null;
  const { url } = await perform("dashboard");
  if (url) tab.location = url;
  else tab.close();
}

const clicker = (target) => (block_id, action) => perform("click", { target, block_id, action });

const home = () => [
  h("header", h("h1", "Towline"), h("span.quiet", "App Home")),
  h(
    ".home",
    { "data-key": "home" },
    seen.home ? drawBlocks(seen.home.blocks, clicker(seen.home.id)) : h("p.quiet", "Loading…"),
  ),
];

function conversation() {
  const title = names.has(place.channel) ? `#${names.get(place.channel)}` : "Towline";
  const inChannel = (message) =>
    (message.thread_ts ?? message.ts) === message.ts || message.subtype === "thread_broadcast";
  const messages = seen.messages.filter(inChannel);
  const suggest = (text) => h("button", { onclick: () => perform("type", { text }) }, text);
  return [
    h(
      "header",
      h("h1", title),
      h("span.quiet", "Reply in an agent's thread and it lands in that agent's inbox."),
    ),
    h(
      ".messages",
      { "data-key": place.channel, role: "log", tabindex: 0, "aria-label": "Messages" },
      messages.length
        ? messages.map((message) => drawMessage(message, true))
        : h("p.nothing", "Nothing here yet. Try a command."),
    ),
    h(".suggestions", { "data-key": "suggestions" }, SUGGESTIONS.map(suggest)),
    composer(`Message ${title}`, null),
  ];
}

const thread = () => [
  h("header", h("h2", "Thread"), h("button", { onclick: () => go({}) }, "Close")),
  h(
    ".messages",
    { "data-key": place.thread, role: "log", tabindex: 0, "aria-label": "Replies" },
    seen.messages
      .filter((message) => (message.thread_ts ?? message.ts) === place.thread)
      .map((message) => drawMessage(message, false)),
  ),
  composer("Reply", place.thread),
];

function composer(label, thread_ts) {
  const key = keyOf(thread_ts ?? place.channel);
  const write = (box, text) => {
    drafts[key] = text;
    if (box.value !== text) box.value = text;
    keep();
  };
  const oninput = ({ target }) => write(target, target.value);
  const take = (box) => {
    const text = box.value.trim();
    write(box, "");
    return text;
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    const box = event.target.elements.text;
    const text = take(box);
    if (text && (await perform("type", { text, thread_ts })).problem) write(box, text);
  };
  return h(
    "form.composer",
    { onsubmit, "data-key": key },
    h("input", {
      name: "text",
      value: drafts[key],
      oninput,
      placeholder: label,
      "aria-label": label,
      autocomplete: "off",
    }),
    h(
      "button",
      { type: "button", onclick: ({ target }) => attach(() => take(target.form.elements.text), thread_ts) },
      "Attach",
    ),
    h("button.primary", "Send"),
  );
}

// The chosen file is sent at once, with whatever has been typed.
function attach(takeText, thread_ts) {
  const onchange = ({ target }) => {
    const [file] = target.files;
    const reader = new FileReader();
    reader.onload = () => {
      const text = takeText();
      perform("type", { text, thread_ts, file_name: file.name, file: reader.result.split(",").pop() });
    };
    reader.readAsDataURL(file);
  };
  h("input", { type: "file", onchange }).click();
}

function drawMessage(message, inChannel) {
  const name = message.username ?? names.get(message.user) ?? "Slackbot";
  const hue = [...name.split("@")[0]].reduce((sum, letter) => sum + letter.codePointAt(0), 0) % 5;
  const openThread = async () => {
    await go({ thread: message.thread_ts ?? message.ts });
    byId("thread").querySelector("input")?.focus();
  };
  const shortcut = ({ name, callback_id }) =>
    h("button", { onclick: () => perform("shortcut", { target: message.ts, text: callback_id }) }, name);
  const count = inChannel && message.reply_count;
  const replies = () =>
    seen.messages.filter(({ ts, thread_ts }) => thread_ts === message.ts && ts !== message.ts);
  return h(
    `article.${message.recipient ? "private" : ""}`,
    { "data-key": message.ts },
    name === "Towline"
      ? h("img.avatar", { src: "static/icon.svg", alt: "" })
      : h(`.avatar.hue${hue}`, { "aria-hidden": "true" }, [...name][0].toUpperCase()),
    h(
      "div",
      h(
        ".byline",
        h("b", name),
        message.bot_id && h("span.tag", "APP"),
        h(
          "span.quiet",
          clock(new Date(message.ts * 1000)),
          message.edited && " (edited)",
          message.recipient && " · Only visible to you",
        ),
      ),
      message.blocks ? drawBlocks(message.blocks, clicker(message.ts)) : mrkdwn(message.text),
      message.files?.map(drawFile),
      message.reactions?.map(({ name, count }) => h("span.tag", { title: name }, `${emoji(name)} ${count}`)),
      count > 0 &&
        h(
          "button.replies",
          { onclick: openThread },
          `${count} ${count === 1 ? "reply" : "replies"}`,
          unread(message.ts, replies()),
        ),
    ),
    !message.recipient &&
      h(
        ".tools",
        inChannel && h("button", { onclick: openThread }, "Reply in thread"),
        seen.shortcuts.map(shortcut),
      ),
  );
}

const drawFile = ({ id, name, title }) =>
  name.endsWith(".png")
    ? h("img", { src: `files/${id}`, alt: title })
    : h("p", h("a", { href: `files/${id}`, download: name }, name));

function drawModal() {
  const view = seen.modal;
  if (modal?.hash === view?.hash) return;
  const previous = modal;
  modal = view && { hash: view.hash };
  previous?.box.close();
  if (!view) return;
  let submitted = false;
  const submit = async (form) => {
    const value = (field) =>
      field.multiple ? [...field.selectedOptions].map((option) => option.value) : field.value;
    const values = Object.fromEntries(
      [...form.elements].filter((field) => field.name).map((field) => [field.name, value(field)]),
    );
    const { errors, problem } = await gesture("submit", { values });
    submitted = !errors && !problem;
    return problem ?? (errors && Object.values(errors).join(" "));
  };
  modal.box = dialog({
    title: view.title.text,
    body: drawBlocks(view.blocks, clicker(view.id)),
    yes: view.submit?.text,
    no: view.close?.text ?? "Close",
    submit,
    onclose: () => modal?.hash === view.hash && !submitted && perform("close"),
  });
}

if (place.home) await perform("open_home");
for (;;) {
  if (!document.hidden || !seen) await look();
  await sleep(0.4);
}
