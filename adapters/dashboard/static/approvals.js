import { answers } from "./actions.js";
import { h } from "./dom.js";
import { between, card, heading, name, nothing, number } from "./parts.js";
import { call, me } from "./server.js";

export async function approvals() {
  const { approvals, total } = await call("approvals.list");
  return [
    heading("Approvals"),
    card(
      "Waiting for you",
      approvals.map((approval) => approvalBox(approval, me.now)),
      total === 0 && nothing("No agent is waiting for your answer."),
      total > approvals.length &&
        nothing(`These are the oldest of ${number(total)}. The next appear as you answer them.`),
    ),
  ];
}

// The key keeps a button with its own request when the list changes under the pointer.
export const approvalBox = (approval, at) =>
  h(
    ".approval",
    { "data-key": approval.approval_id },
    h(
      "p",
      name(approval.identity),
      ` asked ${between(approval.asked_at, at)} ago`,
      approval.tool && [": ", approval.tool],
    ),
    h("pre", approval.text),
    !approval.whole &&
      h("p.quiet", "This is not all of it, so it can be allowed only at the agent's keyboard."),
    h(".buttons", answers(approval)),
  );
