/** The dialogs that start a workflow: now, or on a schedule. */

import { fill } from "../dom.js";
import { ask } from "./ask.js";
import { control, foldedGroup } from "./fields.js";
import { InputsForm } from "./inputs.js";
import { isMissing, reason } from "./widgets.js";

/** @import { Api } from "../api.js" */

const TYPING_MS = 250;
const NEW_SCHEDULE = {
  workflow_name: "",
  schedule_cron: "0 9 * * 1-5",
  timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  inputs: {},
  catchup: false,
};

/**
 * @param {Api} api
 * @param {{workflow_name: string, definition_id?: string}} workflow
 * @param {Record<string, import("../dom.js").Child>} subject
 */
export async function askToStart(api, { workflow_name, definition_id }, subject) {
  const page = location.hash;
  // If the engine does not answer, the inputs are typed as JSON, and sending them says what is wrong.
  const description = await describe(api, definition_id ?? workflow_name).catch(() => null);
  if (location.hash !== page || document.querySelector("dialog")) return;
  const options = {
    ...whom({}),
    priority: {
      label: "Priority",
      placeholder: "0",
      hint: "From -100 to 100. A higher one goes first",
    },
  };
  const question = {
    title: `Start ${workflow_name}`,
    text: description?.description || "The run begins at once.",
    subject,
    action: "Start the run",
    fields: { inputs: new InputsForm(description), options: foldedGroup("Options", options) },
  };
  ask(question, async ({ inputs, options }) => {
    const what = definition_id ? { definition_id } : { workflow_name };
    const priority = wholeNumber("The priority", options.priority);
    const run = await api.post("/workflows", { ...what, inputs, priority, ...identityOf(options) });
    location.hash = `#/runs/${run.workflow_run_id}`;
  });
}

/**
 * @param {Api} api
 * @param {string[]} taken The names of the schedules that there are. Posting one would replace it.
 * @param {() => unknown} refresh
 */
export function askForSchedule(api, taken, refresh) {
  const question = {
    title: "New schedule",
    text: "It starts a run at each time that you name.",
    action: "Save the schedule",
    fields: { job_name: { label: "Name", required: true }, ...scheduleFields(api, NEW_SCHEDULE) },
  };
  ask(question, async (values) => {
    if (taken.includes(values.job_name)) {
      throw new Error(`There is a schedule ${values.job_name}. Edit it, or choose another name.`);
    }
    const given = Object.entries(scheduleOf(values)).filter(([, value]) => value !== null);
    await api.post("/schedules", Object.fromEntries(given));
    refresh();
  });
}

/**
 * Only what was changed is sent, so it undoes nobody else's edit.
 * @param {Api} api
 * @param {any} schedule
 * @param {() => unknown} refresh
 */
export function askToEdit(api, schedule, refresh) {
  const question = {
    title: `Edit ${schedule.job_name}`,
    text: "It keeps its history. Runs that have begun do not change.",
    action: "Save the schedule",
    fields: scheduleFields(api, schedule),
  };
  ask(question, async (values) => {
    const edited = scheduleOf(values);
    const changes = Object.entries(edited).filter(
      ([name, value]) => !isSame(value, schedule[name] ?? null),
    );
    if (edited.workflow_name !== schedule.workflow_name) {
      changes.push(["version_pin", edited.version_pin]);
    }
    await api.send("PATCH", `/schedules/${schedule.schedule_id}`, Object.fromEntries(changes));
    refresh();
  });
}

/**
 * @param {Api} api
 * @param {any} schedule
 */
function scheduleFields(api, schedule) {
  const { workflow_name, version_pin, max_active_runs, catchup, queue, user_id, context } =
    schedule;
  const inputs = new InputsForm(null, schedule.inputs);
  const options = {
    version_pin: { label: "Version", value: version_pin, placeholder: "The latest" },
    max_active_runs: {
      label: "Most runs at once",
      value: max_active_runs,
      placeholder: "No limit",
      hint: "A time is skipped while this many are still going",
    },
    catchup: {
      label: "After downtime",
      value: catchup ? "each" : "",
      /** @type {[string, string][]} */
      choices: [
        ["", "One run for all missed times"],
        ["each", "A run for each missed time"],
      ],
    },
    queue: { label: "Queue", value: queue, placeholder: "The workflow’s" },
    ...whom(schedule),
  };
  const hasOptions = [version_pin, max_active_runs, catchup, queue, user_id, context].some(Boolean);
  return {
    workflow_name: workflowField(api, workflow_name, schedule.definition_id, inputs),
    schedule_cron: {
      label: "Cron expression",
      value: schedule.schedule_cron,
      hint: "Minute, hour, day, month and weekday; or @daily, or @every 30m",
      required: true,
    },
    timezone: {
      label: "Time zone",
      value: schedule.timezone,
      suggestions: ["UTC", ...Intl.supportedValuesOf("timeZone")],
      required: true,
    },
    inputs,
    options: foldedGroup("Options", options, hasOptions),
  };
}

/**
 * The form of the inputs follows the workflow that this field names.
 * @param {Api} api
 * @param {string} name
 * @param {string | null} definitionId The version that the schedule keeps to, if any.
 * @param {InputsForm} inputs
 */
function workflowField(api, name, definitionId, inputs) {
  const field = control({ label: "Workflow", value: name, required: true });
  const follow = async () => {
    const typed = field.read();
    const [description, hint] = await describe(api, (typed === name && definitionId) || typed).then(
      (found) => [found, found.description],
      (error) => [null, isMissing(error) ? "There is no workflow of this name" : reason(error)],
    );
    if (typed !== field.read()) return;
    fill(field.hint, hint);
    inputs.describe(description);
  };
  let timer = 0;
  field.input.addEventListener("input", () => {
    clearTimeout(timer);
    if (field.read()) timer = setTimeout(follow, TYPING_MS);
  });
  if (name) follow();
  workflowNames(api).then(field.suggest, () => {});
  return field;
}

/** @param {Api} api */
async function workflowNames(api) {
  const { definitions, python_workflows } = await api.get("/workflows/definitions", {
    page_size: 1000,
  });
  const stored = definitions.map((/** @type {any} */ each) => each.workflow_name);
  return [...new Set([...stored, ...python_workflows])].sort();
}

/** @param {any} values What the fields of a schedule hold. */
function scheduleOf({ options, ...values }) {
  return {
    ...values,
    version_pin: wholeNumber("The version", options.version_pin),
    max_active_runs: wholeNumber("The most runs at once", options.max_active_runs),
    catchup: Boolean(options.catchup),
    queue: options.queue || null,
    ...identityOf(options),
  };
}

/** @param {any} current */
const whom = ({ user_id, context }) => ({
  user_id: { label: "User", value: user_id, placeholder: "None" },
  context: { label: "Context (JSON)", json: context ?? {} },
});

/** @param {any} values */
const identityOf = ({ user_id, context }) => ({
  user_id: user_id || null,
  context: JSON.stringify(context) === "{}" ? null : context,
});

/**
 * @param {string} what
 * @param {string} text
 */
function wholeNumber(what, text) {
  if (!/^(-?\d{1,9})?$/.test(text)) throw new Error(`${what} must be a whole number, or empty.`);
  return text ? Number(text) : null;
}

/**
 * The form may put an object's fields in another order, which is no change.
 * @param {any} one
 * @param {any} other
 */
function isSame(one, other) {
  const sorted = (/** @type {any} */ value) =>
    value?.constructor === Object
      ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))
      : value;
  return JSON.stringify(sorted(one)) === JSON.stringify(sorted(other));
}

/**
 * @param {Api} api
 * @param {string} nameOrId
 */
const describe = (api, nameOrId) =>
  api.get(`/workflows/descriptions/${encodeURIComponent(nameOrId)}`);
