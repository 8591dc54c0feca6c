/** The public API from a browser. */

import { parseJson } from "./numbers.js";
import { Resends } from "./resends.js";

/** @typedef {{seq: number, event_type: string, timestamp: string, payload: any}} RunEvent */

const parent = new URL("..", import.meta.url).href;
/** The API that served this file, which lies either under /api/v1 or beside it. */
export const API_URL = parent.endsWith("/api/v1/") ? parent.slice(0, -1) : `${parent}api/v1`;

const FINAL_TYPES = new Set(["workflow_completed", "workflow_failed", "workflow_cancelled"]);
const PAGE_SIZE = 1000;
const POLL_MS = 400;
const RETRY_MS = 1000;
/** A stream sends a comment every 15 s, so a longer silence means a dead connection. */
const SILENCE_MS = 40_000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if nothing answered.
   * @param {string} message
   * @param {unknown} [details]
   */
  constructor(status, message, details) {
    super(message);
    this.status = status;
    this.details = details;
  }

  get isPermanent() {
    return this.status >= 400 && this.status < 500 && this.status !== 429;
  }
}

/**
 * @typedef {object} Listener
 * @property {(events: RunEvent[]) => void} onEvents Each event once, in order.
 * @property {() => void} onReset The log has lost events that were delivered. It must abort `signal`.
 * @property {(error: ApiError | null) => void} [onConnection] Null while all is well.
 * @property {(error: ApiError, token: string | null) => Promise<void>} [onRefused]
 *   Reading goes on from the last event once it resolves. Without it, a refusal ends the reading.
 * @property {AbortSignal} signal
 */

export class Api {
  #resends = new Resends();

  /**
   * @param {string} url
   * @param {() => string | null} token Asked at each request, so that it can be renewed.
   */
  constructor(url, token) {
    this.url = url.replace(/\/$/, "");
    this.token = token;
  }

  /**
   * @param {string} path
   * @param {Record<string, string | number | null | undefined>} query
   */
  async get(path, query = {}) {
    const given = Object.entries(query).flatMap(([name, value]) =>
      value == null || value === "" ? [] : [[name, String(value)]],
    );
    return dataOf(await this.#fetch(`${path}?${new URLSearchParams(given)}`));
  }

  /**
   * @param {string} path
   * @param {unknown} body
   */
  post(path, body = {}) {
    return this.send("POST", path, body);
  }

  /**
   * Sending the same again after a failure has no second effect.
   * @param {"POST" | "PATCH" | "DELETE"} method
   * @param {string} path
   * @param {unknown} [value]
   */
  send(method, path, value) {
    const body = JSON.stringify(value);
    return this.#resends.send(path, body, async (key) => {
      const headers = { "Content-Type": "application/json", "X-Idempotency-Key": key };
      return dataOf(await this.#fetch(path, { method, body }, headers));
    });
  }

  /**
   * Follow a run's log to its end over SSE. EventSource cannot send a token, so this is `fetch`.
   * @param {string} runId
   * @param {Listener} listener
   */
  stream(runId, listener) {
    return read(this, listener, RETRY_MS, async (position, deliver) => {
      const silence = new AbortController();
      const response = await this.#fetch(
        `${runPath(runId)}/events/stream?${new URLSearchParams(position())}`,
        { signal: AbortSignal.any([listener.signal, silence.signal]) },
      );
      deliver([]);
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let partial = ""; reader; ) {
        const timer = setTimeout(() => silence.abort(), SILENCE_MS);
        const { value } = await reader.read().finally(() => clearTimeout(timer));
        if (value === undefined) return;
        const end = value.lastIndexOf("\n") + 1;
        const lines = end ? (partial + value.slice(0, end)).split("\n") : [];
        partial = end ? value.slice(end) : partial + value;
        const data = lines.filter((line) => line.startsWith("data:"));
        deliver(data.map((line) => parseJson(line.slice("data:".length))));
      }
    });
  }

  /**
   * Follow a log by paging. A browser holds only six streams to one host, too few for children.
   * @param {string} runId
   * @param {Listener} listener
   * @param {() => boolean} isQuiet While it is, nine polls in ten are left out.
   */
  poll(runId, listener, isQuiet) {
    let polls = 0;
    return read(this, listener, POLL_MS, async (position, deliver) => {
      if (polls++ % 10 && isQuiet()) return;
      for (let more = true; more && !listener.signal.aborted; ) {
        const page = await this.get(`${runPath(runId)}/events`, {
          ...position(),
          limit: PAGE_SIZE,
        });
        deliver(page.events);
        more = page.has_more;
      }
    });
  }

  /**
   * @param {string} path
   * @param {RequestInit} options
   * @param {Record<string, string>} headers
   */
  async #fetch(path, options = {}, headers = {}) {
    const token = this.token();
    if (token) headers.Authorization = `Bearer ${token}`;
    const response = await fetch(this.url + path, { ...options, headers }).catch(async () => {
      throw !options.signal?.aborted && (await refusesThisOrigin(this.url))
        ? notListed()
        : unreachable();
    });
    if (response.ok) return response;
    const problem = await response
      .text()
      .then(parseJson)
      .catch(() => ({}));
    const message = problem.message ?? `The API answered ${response.status}.`;
    throw new ApiError(response.status, message, problem.details);
  }
}

/** @param {string} runId */
export const runPath = (runId) => `/workflows/${encodeURIComponent(runId)}`;

/** @param {RunEvent} event Says that a failover has cut the log short, which is sent anew. */
export const isReset = (event) => event.event_type === "stream_reset";

const unreachable = () => new ApiError(0, "The engine does not answer.");

const notListed = () =>
  new ApiError(0, `The engine refuses pages at ${location.origin}. Add it to HWE_CORS_ORIGINS.`);

/**
 * A browser reports a refusal by CORS as it does an outage. But any origin may read the console's
 * files, so it is a refusal if one of those comes and the API's answer still does not.
 * @param {string} url
 */
async function refusesThisOrigin(url) {
  if (new URL(url, location.href).origin === location.origin) return false;
  const isReadable = (/** @type {string} */ path) =>
    fetch(url + path, { cache: "no-store" }).then(
      () => true,
      () => false,
    );
  return (await isReadable("/console/logo.svg")) && !(await isReadable("/version"));
}

/** @param {Response} response */
async function dataOf(response) {
  const text = await response.text().catch(() => {
    throw unreachable();
  });
  return parseJson(text).data;
}

/**
 * Call `attempt` again and again, each time from the last event delivered, until the log ends.
 * @param {Api} api
 * @param {Listener} listener
 * @param {number} pauseMs
 * @param {(position: () => Record<string, string>, deliver: (events: RunEvent[]) => void) => Promise<void>} attempt
 */
async function read(api, { onEvents, onReset, onConnection, onRefused, signal }, pauseMs, attempt) {
  /** @type {RunEvent | undefined} */
  let last;
  /** @returns {Record<string, string>} With the time, the API can tell if that event is lost. */
  const position = () => ({
    deltas: "unfinished",
    ...(last && { after: String(last.seq), after_at: last.timestamp }),
  });
  const deliver = (/** @type {RunEvent[]} */ events) => {
    if (signal.aborted) return;
    if (events.some(isReset)) return onReset();
    onConnection?.(null);
    last = events.at(-1) ?? last;
    if (events.length) onEvents(events);
  };
  while (!signal.aborted) {
    const token = api.token();
    try {
      await attempt(position, deliver);
    } catch (cause) {
      if (signal.aborted) return;
      const error = cause instanceof ApiError ? cause : unreachable();
      if (error.isPermanent && onRefused) {
        await onRefused(error, token);
        continue;
      }
      onConnection?.(error);
      if (error.isPermanent) return;
    }
    if (last && FINAL_TYPES.has(last.event_type)) return;
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
