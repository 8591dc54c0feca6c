/** One conversation on the page, and everything that can be done to its run. */

import { Conversation } from "./conversation.js";
import { resends } from "./engine.js";
import { follow, get, post, postWithKey } from "./server.js";

/** @import { Upload } from "./attachments.js" */
/** @import { Item, Said } from "./conversation.js" */
/** @import { RunEvent, ServerError } from "./server.js" */

const SILENCE_MS = 700;

const timezone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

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
  #onReset;
  /** @type {Promise<unknown>} */
  #outbox = Promise.resolve();
  /** @type {Promise<unknown>} */
  #uploading = Promise.resolve();

  /**
   * @param {string | null} runId
   * @param {(events: RunEvent[], live: boolean) => void} onChange
   * @param {() => void} onReset The log has lost its end, so this session must be replaced.
   */
  constructor(runId, onChange, onReset) {
    this.#onReset = onReset;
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
      const run = await post("conversations", { agent });
      this.#follow(run.workflow_run_id, true);
      if (!this.closed.aborted) this.#onChange([], false);
    });
  }

  /**
   * @param {string} agent It is submitted first, if no run exists yet.
   * @param {string} message
   * @param {"typed" | "picked"} source A pick does not make a failed typed message a new one.
   * @param {Upload[]} uploads
   */
  async say(agent, message, source, uploads = []) {
    const files = Promise.all(uploads.map(({ uploaded }) => uploaded));
    // Later messages wait for this one's files too, so that they cannot overtake it.
    this.#uploading = Promise.allSettled([this.#uploading, files]);
    await this.#uploading;
    const attachments = (await files).map(({ file_id }) => file_id);
    // The key is taken before the message waits its turn, and before the run may exist.
    return resends.send(source, [message, ...attachments].join("\n"), async (key) => {
      await this.submit(agent);
      const path = `workflows/${this.runId}/messages`;
      await this.#inOrder(() =>
        postWithKey(path, { message, timezone: timezone(), attachments }, key),
      );
    });
  }

  /**
   * @param {Item & Said} original Its files go with the new text.
   * @param {string} message
   */
  edit({ messageId: replaces, files }, message) {
    const attachments = files.map(({ file_id }) => file_id);
    const edited = { message, timezone: timezone(), attachments, replaces };
    return this.#inOrder(() => this.control("messages", edited));
  }

  /**
   * @param {string} name
   * @param {unknown} payload
   */
  signal(name, payload = {}) {
    return this.control("signals", { signal_name: name, signal_payload: payload });
  }

  /**
   * @param {string} action
   * @param {object} body
   */
  control(action, body = {}) {
    return post(`workflows/${this.runId}/${action}`, body);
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
      onReset: this.#onReset,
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
