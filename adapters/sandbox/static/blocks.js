// Block Kit as nodes. `act(block_id, action)` is told of each click.

import { drawChart } from "./chart.js";
import { dialog, h, right, table } from "./dom.js";
import { link, markdown, words } from "./text.js";

export const drawBlocks = (blocks, act) =>
  h(
    ".blocks",
    blocks.map((block) => BLOCKS[block.type](block, (action) => act(block.block_id, action))),
  );

const BLOCKS = {
  header: (block) => h("h3", block.text.text),
  divider: () => h("hr"),
  markdown: (block) => markdown(block.text),
  rich_text: (block) => h(".text", richText(block)),
  task_card: (block) => h(".text", h("b", block.title)),
  image: picture,
  context: (block) =>
    h(
      ".context",
      block.elements.map((item) => (item.type === "image" ? picture(item) : words(item))),
    ),
  actions: (block, act) =>
    h(
      ".buttons",
      block.elements.map((element) => control(element, act)),
    ),
  section: (block, act) =>
    h(
      ".section",
      h("div", words(block.text), block.fields && h(".fields", block.fields.map(words))),
      block.accessory && control(block.accessory, act),
    ),
  table: ({ rows, column_settings: settings = [] }) => {
    const cells = (row) =>
      row.map((cell, n) => (settings[n]?.align === "right" ? right(richText(cell)) : richText(cell)));
    return table(cells(rows[0]), rows.slice(1).map(cells));
  },
  data_visualization: ({ title, chart }) => {
    const series = chart.series ?? [{ name: title, data: chart.segments }];
    const categories = chart.axis_config?.categories ?? chart.segments.map(({ label }) => label);
    const values = (data) => categories.map((category) => data.find(({ label }) => label === category).value);
    const spec = { title, kind: chart.type, categories, unit: chart.axis_config?.y_label };
    const over_time = chart.type !== "pie" && (chart.type !== "bar" || series.length > 1);
    return h(
      "figure",
      h("b", title),
      drawChart({
        ...spec,
        over_time,
        series: series.map(({ name, data }) => ({ name, values: values(data) })),
      }),
    );
  },
  input: ({ block_id: name, label, hint, optional, element }) =>
    h(
      "label.field",
      h("b", label.text, optional && h("span.quiet", " (optional)")),
      field(element, { name, required: !optional && element.type !== "checkboxes" }),
      hint && h("span.quiet", hint.text),
    ),
};

function richText(node) {
  if (node.type === "link") return link(node.url, node.text ?? node.url);
  const content = node.elements?.map(richText) ?? node.text;
  if (node.type === "rich_text_preformatted") return h("pre", content);
  return node.style?.code ? h("code", content) : node.style?.bold ? h("b", content) : content;
}

function picture({ slack_file: file, alt_text: alt }) {
  return file?.id ? h("img", { src: `files/${file.id}`, alt }) : h("span.quiet", alt);
}

function control(element, act) {
  if (element.type === "image") return picture(element);
  const { type, action_id, confirm } = element;
  const send = (action) =>
    confirm
      ? dialog({
          title: confirm.title.text,
          body: words(confirm.text),
          yes: confirm.confirm.text,
          no: confirm.deny.text,
          danger: confirm.style === "danger",
          submit: () => void act(action),
        })
      : act(action);
  if (type === "button") {
    const onclick = () => {
      if (/^https?:/.test(element.url)) window.open(element.url, "_blank", "noreferrer");
      send(element);
    };
    return h(`button.${element.style ?? ""}`, { type: "button", onclick }, element.text.text);
  }
  const onchange = ({ target }) => {
    send({ type, action_id, selected_option: element.options[target.selectedIndex - 1] });
    target.selectedIndex = 0;
  };
  const label = element.placeholder?.text ?? "More";
  return h(
    "select.menu",
    { onchange, "aria-label": label },
    h("option", label),
    element.options.map(({ text }) => h("option", text.text)),
  );
}

function field(element, attributes) {
  if (element.options) {
    const initial = [element.initial_option, ...(element.initial_options ?? [])].map(
      (option) => option?.value,
    );
    const multiple = ["checkboxes", "multi_static_select"].includes(element.type);
    const options = element.options.map(({ value, text }) =>
      h("option", { value, selected: initial.includes(value) }, text.text),
    );
    return h("select", { ...attributes, multiple }, !multiple && h("option"), options);
  }
  const common = { ...attributes, placeholder: element.placeholder?.text, maxlength: element.max_length };
  if (element.multiline) return h("textarea", { ...common, rows: 3 }, element.initial_value);
  const number = element.type === "number_input" && {
    type: "number",
    step: element.is_decimal_allowed ? "any" : 1,
    min: element.min_value,
    max: element.max_value,
  };
  return h("input", { ...common, ...number, value: element.initial_value });
}
