/** Before the first message: a choice of agent, and things to say. */

import { SUGGESTIONS } from "./agents.js";
import { $, fill, h, icon, words } from "./dom.js";

/** @import { Agent } from "./agents.js" */

/**
 * @param {Agent[]} agents
 * @param {Agent | undefined} chosen
 * @param {{choose: (agent: Agent) => void, say: (text: string) => void}} actions
 */
export function drawWelcome(agents, chosen, { choose, say }) {
  const suggestions = h("div", { class: "suggestions" });
  const suggest = (/** @type {Agent | undefined} */ agent) =>
    fill(
      suggestions,
      SUGGESTIONS[agent?.id ?? ""]?.map((text) =>
        h(
          "button",
          { type: "button", "data-sends": true, click: () => say(text) },
          text,
          icon("arrow"),
        ),
      ),
    );
  const choices = agents.map((agent) => {
    const change = () => {
      choose(agent);
      suggest(agent);
    };
    return h(
      "label",
      {},
      h("input", { type: "radio", name: "agent", checked: agent === chosen, change }),
      h("strong", {}, words(agent.name)),
      h("span", {}, agent.description),
    );
  });
  suggest(chosen);
  fill(
    $("#welcome"),
    h("h2", {}, "Where to next?"),
    h("p", {}, "Find an event, compare flights and book one. Nothing is booked until you approve."),
    agents.length > 1 &&
      h("div", { class: "agents", role: "radiogroup", "aria-label": "Agent" }, choices),
    suggestions,
  );
}
