// Slack's mrkdwn and the common part of Markdown, as nodes.

import { h, table } from "./dom.js";

const ENTITIES = { amp: "&", lt: "<", gt: ">" };
const EMOJI = {
  warning: "⚠️",
  white_check_mark: "✅",
  x: "❌",
  eyes: "👀",
  inbox_tray: "📥",
  lock: "🔒",
  no_entry: "⛔",
  hourglass: "⌛",
  red_circle: "🔴",
  large_green_circle: "🟢",
  large_yellow_circle: "🟡",
  white_circle: "⚪",
  black_circle: "⚫",
  inbox_tray: "📥",
  octagonal_sign: "🛑",
  double_vertical_bar: "⏸️",
  arrow_forward: "▶️",
  unlock: "🔓",
  speech_balloon: "💬",
  robot_face: "🤖",
  "+1": "👍",
};

export const names = new Map();
export const emoji = (name) => EMOJI[name] ?? `:${name}:`;
const literal = (text) => text.replace(/&(amp|lt|gt);/g, (_, name) => ENTITIES[name]);

export const link = (url, label) =>
  /^https?:\/\//.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, label) : label;

function angled(inside) {
  const [target, label] = literal(inside).split(/\|(.*)/s);
  if (target.startsWith("!date^")) return date(...target.split("^").slice(1));
  if (/^!(?!here$|channel$|everyone$|subteam\^)/.test(target)) return `<${literal(inside)}>`;
  if (!"@#!".includes(target[0])) return link(target, label ?? target);
  return h(
    "span.mention",
    target[0] === "#" ? "#" : "@",
    names.get(target.slice(1)) ?? label ?? target.slice(1),
  );
}

function date(seconds, format) {
  const moment = new Date(seconds * 1000);
  const day = moment.toDateString() === new Date().toDateString() ? "today" : moment.toLocaleDateString();
  return format.replace(/\{(\w+)\}/g, (_, token) => (token.startsWith("time") ? clock(moment) : day));
}

export const clock = (moment) => moment.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });

const between = (mark) => new RegExp(`(?<![\\w\\\\])${mark}(?=\\S)([^\\n]*?\\S)${mark}(?!\\w)`);
const styled = (tag) => (rules, inside) => h(tag, inline(inside, rules));
const COMMON = [
  [/```\n?([^]*?)```\n?/, (_, code) => h("pre", literal(code))],
  [/`([^`\n]+)`/, (_, code) => h("code", literal(code))],
  [/<((?:[@#!]|https?:|mailto:)[^<>]+)>/, (_, inside) => angled(inside)],
  [/:([a-z_+1]+):/, (_, name) => emoji(name)],
  [between("_"), styled("em")],
];
const MRKDWN = [
  ...COMMON,
  [/^(?:>|&gt;) ?(.*)\n?/m, styled("blockquote")],
  [between("\\*"), styled("b")],
  [between("~"), styled("s")],
];
const MARKDOWN = [
  [/\\([^\w\s])/, (_, character) => character],
  [/```\w*\n([^]*?)```\n?/, (_, code) => h("pre", literal(code))],
  [
    /^(\|.*\|)\n\|[-:| ]+\|\n((?:\|.*\|\n?)*)/m,
    (rules, head, body) => {
      const cells = (row) =>
        row
          .slice(1, -1)
          .split("|")
          .map((text) => inline(text.trim(), rules));
      return table(cells(head), body.split("\n").filter(Boolean).map(cells));
    },
  ],
  [/^#{1,6} (.*)\n*/m, styled("h3")],
  [/^> ?(.*)\n?/m, styled("blockquote")],
  [/^( *)[-*] (?=\S)/m, (_, indent) => `${indent}• `],
  [/\[([^\]\n]+)\]\(([^)\s]+)\)/, (_, label, url) => link(url, literal(label))],
  [between("\\*\\*"), styled("b")],
  [between("\\*"), styled("em")],
  [between("~~"), styled("s")],
  ...COMMON,
];

/** Applies whichever rule matches first, and goes on after it. */
function inline(text, rules) {
  const nodes = [];
  const patterns = rules.map(([pattern]) => new RegExp(pattern, `${pattern.flags}g`));
  for (let at = 0; at < text.length;) {
    const matches = patterns.map((pattern) => ((pattern.lastIndex = at), pattern.exec(text)));
    const start = Math.min(text.length, ...matches.filter(Boolean).map((match) => match.index));
    nodes.push(literal(text.slice(at, start)));
    const first = matches.findIndex((match) => match?.index === start);
    if (first < 0) break;
    nodes.push(rules[first][1](rules, ...matches[first].slice(1)));
    at = start + matches[first][0].length;
  }
  return nodes;
}

export const mrkdwn = (text) => h(".text", inline(text, MRKDWN));
export const markdown = (text) => h(".text", inline(text, MARKDOWN));
export const words = (object) =>
  object && (object.type === "mrkdwn" ? mrkdwn(object.text) : h(".text", object.text));
