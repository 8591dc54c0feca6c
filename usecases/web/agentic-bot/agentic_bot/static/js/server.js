/** This app's own server, which holds the token and speaks to the engine. */

import { parseJson, resends } from "./engine.js";

/** @typedef {{seq: number, event_type: string, timestamp: string, payload: any}} RunEvent */

const FINAL_TYPES = new Set(["workflow_completed", "workflow_failed", "workflow_cancelled"]);
const RETRY_MS = 1000;
/** The `Date` header has whole seconds, and takes a moment to arrive. */
const CLOCK_TOLERANCE_MS = 3000;
/** A browser holds only six connections to one host, so a tab out of sight gives its own up. */
const HIDDEN_MS = 5000;

export class ServerError extends Error {
  /**
   * @param {number} status 0 if nothing answered.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the app's server or the engine was out of reach, which may pass. */
  get isOutage() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

/** How far the server's clock is ahead of this device's. */
let skewMs = 0;

/** The time to compare the log's times with, since a visitor's clock may be far off. */
export const serverTime = () => Date.now() + skewMs;

/** @param {string} path */
export const get = (path) => request(path, {});

/**
 * Sending the same again after a failure has no second effect.
 * @param {string} path
 * @param {unknown} body
 */
export const post = (path, body = {}) =>
  resends.send(path, JSON.stringify(body), (key) => postWithKey(path, body, key));

/**
 * @param {string} path
 * @param {unknown} body
 * @param {string} key
 */
export function postWithKey(path, body, key) {
  const headers = { "Content-Type": "application/json", "X-Idempotency-Key": key };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** @param {File} file */
export function upload(file) {
  const headers = {
    "Content-Type": file.type || "application/octet-stream",
    "X-File-Name": encodeURIComponent(file.name),
  };
  return request("files", { method: "POST", headers, body: file });
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

export const retryPause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  const skew = Date.parse(response?.headers.get("Date") ?? "") - Date.now();
  if (Math.abs(skew - skewMs) > CLOCK_TOLERANCE_MS) skewMs = skew;
  const body = await response
    ?.text()
    .then(parseJson)
    .catch(() => null);
  if (response?.ok && body) return body.data;
  throw new ServerError(response?.status ?? 0, body?.message ?? "The chat server does not answer.");
}

/**
 * @typedef {object} Follower
 * @property {(events: RunEvent[], live: boolean) => void} onEvents Each event once, in order.
 *   The whole past comes as one batch, so that nothing long settled flashes by.
 * @property {() => void} onReset A failover has cut the log short. It must abort `signal`.
 * @property {(problem: ServerError | null) => void} onConnection
 * @property {AbortSignal} signal
 */

/**
 * Follow a run's log to its end, through any number of lost connections.
 * @param {string} runId
 * @param {Follower} follower
 */
export async function follow(runId, { onEvents, onReset, onConnection, signal }) {
  /** @type {RunEvent[]} */
  let batch = [];
  // The past needs no tokens of replies that it also has whole.
  let query = new URLSearchParams({ deltas: "unfinished" });
  let pastSeq = 0;
  let live = false;
  let ended = false;

  const deliver = () => {
    if (signal.aborted || !batch.length) return;
    const events = batch;
    batch = [];
    onEvents(events, live);
    live = true;
  };
  const receive = (/** @type {RunEvent} */ event) => {
    const { seq, timestamp } = event;
    if (event.event_type === "stream_reset") return onReset();
    batch.push(event);
    query = new URLSearchParams({ after: String(seq), after_at: timestamp });
    ended ||= FINAL_TYPES.has(event.event_type);
    if (seq >= pastSeq) requestAnimationFrame(deliver);
  };

  while (!signal.aborted) {
    try {
      pastSeq = (await get(`workflows/${runId}`)).last_seq;
      if (signal.aborted) return;
      const url = `api/workflows/${runId}/events/stream?${query}`;
      const opened = await listen(url, receive, () => onConnection(null), signal);
      if (ended) return;
      if (document.hidden) {
        await new Promise((shown) => {
          document.addEventListener("visibilitychange", shown, { once: true });
        });
        continue;
      }
      await get(`workflows/${runId}`); // Says why the stream broke, if the cause is still there.
      if (!opened) throw new ServerError(0, "The run’s event stream was refused.");
    } catch (error) {
      if (signal.aborted || !(error instanceof ServerError)) return;
      onConnection(error);
      if (error.status === 404) return;
    }
    await retryPause();
  }
}

/**
 * Ends when the stream does. EventSource's own retries give up at the first 503, so none are used.
 * @param {string} url
 * @param {(event: RunEvent) => void} onEvent
 * @param {() => void} onOpen
 * @param {AbortSignal} signal
 * @returns {Promise<boolean>} Whether it ever opened.
 */
function listen(url, onEvent, onOpen, signal) {
  return new Promise((resolve) => {
    const source = new EventSource(url);
    let opened = false;
    const watch = setInterval(() => document.hidden && end(), HIDDEN_MS);
    function end() {
      source.close();
      clearInterval(watch);
      signal.removeEventListener("abort", end);
      resolve(opened);
    }
    signal.addEventListener("abort", end);
    source.onopen = () => {
      opened = true;
      onOpen();
    };
    source.onmessage = ({ data }) => onEvent(parseJson(data));
    source.onerror = end;
  });
}
