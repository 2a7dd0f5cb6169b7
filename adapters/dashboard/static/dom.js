// Pages are built from nodes and never from markup, so whatever a user wrote stays text.

const SVG_TAGS = new Set(["svg", "path", "polyline", "title"]);

/** `h("a.big", {href, onclick, style}, ...children)`. Null and false are left out everywhere. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  const options = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(options)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** Make `parent` hold `children`, changing only what differs: focus, scrolling and typing survive. */
export function patch(parent, ...children) {
  const wanted = h("div", ...children).childNodes;
  reconcile(parent, [...wanted]);
}

function reconcile(parent, wanted) {
  const keyed = new Map([...parent.children].map((child) => [child.dataset?.key, child]));
  wanted.forEach((next, index) => {
    const here = parent.childNodes[index];
    const key = next.dataset?.key;
    const old = key ? keyed.get(key) : here?.dataset?.key ? null : here;
    if (old?.nodeName !== next.nodeName) return parent.insertBefore(next, here ?? null);
    if (old !== here) parent.insertBefore(old, here);
    update(old, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids the attribute, but not the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const handler of ["onclick", "onchange", "onsubmit", "onkeydown"]) old[handler] = next[handler];
  reconcile(old, [...next.childNodes]);
}

export function post(path, body, { headers, signal } = {}) {
  headers = { "Content-Type": "application/json", "Towline-Page": "1", ...headers };
  return fetch(path, { method: "POST", headers, signal, body: JSON.stringify(body) });
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

export function toast(text) {
  const note = h(".toast", text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), 7000);
}

/** A modal form. It closes when `submit(form)` returns nothing; what it returns is shown as the problem. */
export function dialog({ title, body, yes, no = "Go back", danger, submit, onclose }) {
  const problem = h("p.problem", { role: "alert" });
  const confirm = yes && h(`button.${danger ? "danger" : "primary"}`, yes);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    problem.textContent = (await submit(event.target)) ?? "";
    confirm.disabled = false;
    if (!problem.textContent) box.close();
  };
  const back = h("button", { type: "button", onclick: () => box.close() }, no);
  const box = h(
    "dialog",
    { "aria-label": title, onclose: () => (box.remove(), onclose?.()) },
    h("form", { onsubmit }, h("h2", title), body, problem, h(".buttons", back, confirm)),
  );
  document.body.append(box);
  box.showModal();
  return box;
}

export const table = (headings, rows) =>
  h(
    ".scroll",
    { tabindex: 0 },
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((heading) => cell("th", heading)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            { "data-key": row.key },
            row.map((value, n) => cell("td", value, headings[n])),
          ),
        ),
      ),
    ),
  );

/** Marks a table cell as aligned to the right. */
export const right = (...content) => ({ right: content });

// A phone shows no headings, and puts each cell's label beside it instead.
function cell(tag, value, heading) {
  const label = heading?.right?.[0] ?? heading;
  const options = { "data-label": typeof label === "string" && label !== "" && label };
  return h(value?.right ? `${tag}.right` : tag, options, value?.right ?? value);
}
