/** What the page knows of the agents in `workflows/`. */

import { words } from "./dom.js";

/** @typedef {{id: string, name: string, description: string}} Agent */

/** @type {Record<string, string[]>} */
export const SUGGESTIONS = {
  travel_agent: [
    "I want to book a flight",
    "Find flights from San Francisco to New York next Friday",
    "What events are on in Sydney?",
  ],
  trip_planner: [
    "What is there to see in Tokyo?",
    "Arrange a flight from London to Rome next Friday",
  ],
};

/** The engine knows a sub-agent by its tool's name. These are the welcome screen's names. */
const SUB_AGENTS = new Map([
  ["ScoutDestination", "Destination scout"],
  ["ArrangeFlight", "Flight agent"],
]);

/** @param {string} tool */
export const isSubAgent = (tool) => SUB_AGENTS.has(tool);

/** @param {string} name A workflow's, a sub-agent's or a tool's. */
export const displayName = (name) => SUB_AGENTS.get(name) ?? words(name);

/** @param {string} name As above, for the middle of a sentence. */
export const theAgent = (name) => `the ${displayName(name).toLowerCase()}`;
