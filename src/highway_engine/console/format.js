/** Numbers and times as people read them. */

/**
 * @typedef {object} Usage
 * @property {number} calls
 * @property {number} input_tokens
 * @property {number} output_tokens
 * @property {number} cache_read_tokens
 * @property {number | null} cost_usd
 * @property {number} unpriced_calls
 */

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
/** @type {Intl.DateTimeFormatOptions} */
const DATE_AND_TIME = { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" };
const MOMENT = new Intl.DateTimeFormat(undefined, DATE_AND_TIME);
const WEEKDAY_AND_TIME = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
const ENGINE_ID = /^((message|step|wait|tool_call|run|workflow_run)_id|approval_key|seed)$/;
const COUNT = new Intl.NumberFormat();

/** @param {number} time */
export const clock = (time) => CLOCK.format(time);

/** @param {number | string} time */
export const moment = (time) => MOMENT.format(new Date(time));

/**
 * A time in a named zone, or in UTC if this browser does not know that one.
 * @param {string} time
 * @param {string} timeZone
 * @returns {string}
 */
export function momentIn(time, timeZone) {
  try {
    return new Date(time).toLocaleString(undefined, {
      ...DATE_AND_TIME,
      timeStyle: "long",
      timeZone,
    });
  } catch {
    return new Date(time).toUTCString();
  }
}

/** @param {string} time */
export const weekdayAndTime = (time) => WEEKDAY_AND_TIME.format(new Date(time));

/** @param {string} time The engine's days are those of UTC. */
export const day = (time) => DAY.format(new Date(time));

/** @param {number} amount */
export const dollars = (amount) => `$${amount.toFixed(amount < 10 ? 4 : 2)}`;

/** @param {number} number */
export const count = (number) => COUNT.format(number);

/** @param {Usage} usage */
export const tokens = (usage) => usage.input_tokens + usage.output_tokens;

/**
 * A `+` says that some calls have no known price.
 * @param {Usage} usage
 */
export function cost({ cost_usd, unpriced_calls }) {
  return cost_usd === null ? "Unknown" : `${dollars(cost_usd)}${unpriced_calls ? "+" : ""}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 9950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (!minutes) return `${seconds}s`;
  if (!hours) return `${minutes}m ${seconds % 60}s`;
  if (hours < 24) return `${hours}h ${minutes % 60}m`;
  return `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/**
 * One short line of a value, however large the value is.
 * @param {unknown} value
 * @returns {string}
 */
export function glimpse(value, depth = 0) {
  if (value == null) return "";
  if (typeof value !== "object" || value instanceof Number) return String(value).slice(0, 160);
  if (depth > 1) return "…";
  return Object.entries(value)
    .filter(([name]) => !ENGINE_ID.test(name))
    .slice(0, 6)
    .map(([, part]) => glimpse(part, depth + 1))
    .filter(Boolean)
    .join(" · ");
}
