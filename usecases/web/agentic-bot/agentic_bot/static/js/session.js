/** One conversation on the page, and everything that can be done to its run. */

import { Conversation } from "./conversation.js";
import { follow, get, newKey, post } from "./server.js";

/** @import { RunEvent, ServerError } from "./server.js" */

const SILENCE_MS = 700;

export class Session {
  conversation = new Conversation();
  /** @type {string | null} Null until the workflow is submitted. */
  runId = null;
  /** @type {ServerError | null} Why the log is out of reach. */
  outage = null;
  /** Whether the run has work to do, and the engine has no worker. */
  #unattended = false;
  #silence = 0;
  #closing = new AbortController();
  #onChange;
  #submitKey = newKey();
  /** @type {Promise<unknown>} */
  #outbox = Promise.resolve();
  /** A message that failed keeps its key, so that sending it again cannot send it twice. */
  #unsent = new Map();

  /**
   * @param {string | null} runId
   * @param {(events: RunEvent[], live: boolean) => void} onChange
   */
  constructor(runId, onChange) {
    this.#onChange = onChange;
    if (runId) this.#follow(runId, false);
  }

  get closed() {
    return this.#closing.signal;
  }

  close() {
    this.#closing.abort();
  }

  get status() {
    if (!this.runId) return "none";
    if (this.outage) return "offline";
    if (!this.conversation.workflowName) return "loading";
    return this.#unattended ? "unattended" : this.conversation.status;
  }

  /** @param {string} agent */
  submit(agent) {
    return this.#inOrder(async () => {
      if (this.runId) return;
      const run = await post("conversations", { agent }, `${this.#submitKey}-${agent}`);
      this.#follow(run.workflow_run_id, true);
      if (!this.closed.aborted) this.#onChange([], false);
    });
  }

  /**
   * @param {string} agent It is submitted first, if no run exists yet.
   * @param {string} message
   */
  async say(agent, message) {
    const key = this.#unsent.get(message) ?? newKey();
    const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    this.#unsent.delete(message);
    try {
      await this.submit(agent);
      await this.#inOrder(() => this.control("messages", { message, timezone }, key));
    } catch (error) {
      this.#unsent.set(message, key);
      throw error;
    }
  }

  /**
   * @param {string} action
   * @param {object} body
   * @param {string} [key]
   */
  control(action, body = {}, key) {
    return post(`workflows/${this.runId}/${action}`, body, key);
  }

  /** @param {() => Promise<unknown>} send */
  #inOrder(send) {
    const sent = this.#outbox.then(send);
    this.#outbox = sent.catch(() => {});
    return sent;
  }

  /** A dead worker writes nothing to the log, so a silence is the cue to ask after it. */
  #watchSilence() {
    clearTimeout(this.#silence);
    this.#silence = 0;
    if (this.conversation.status !== "running") return;
    const watch = setTimeout(async () => {
      const engine = await get("engine").catch(() => null);
      if (this.closed.aborted || watch !== this.#silence) return;
      this.#unattended = engine?.has_worker === false;
      this.#onChange([], false);
      this.#watchSilence();
    }, SILENCE_MS);
    this.#silence = watch;
  }

  /**
   * @param {string} runId
   * @param {boolean} isNew Nothing in its log is from before this page.
   */
  #follow(runId, isNew) {
    this.runId = runId;
    follow(runId, {
      signal: this.closed,
      onEvents: (events, live) => {
        for (const event of events) this.conversation.add(event);
        this.#unattended = false;
        this.#watchSilence();
        this.#onChange(events, live || isNew);
      },
      onConnection: (outage) => {
        this.outage = outage;
        this.#onChange([], false);
      },
    });
  }
}
