/** The timeline's token, and what happens once the API refuses it. */

/** @import { ApiError } from "../api.js" */

/** A page whose server is down, or gives tokens that do not work, is not asked more often. */
const RENEW_PAUSE_MS = 3000;

export class RenewableToken {
  /** @type {string | null} */
  #value = null;
  /** @type {(() => void)[]} */
  #waiting = [];
  /** @type {Promise<void> | null} Shared by the readers of a run and of its children. */
  #renewal = null;
  #renewedAt = -Infinity;
  /** @type {(() => string | Promise<string>) | null} */
  renew = null;

  get value() {
    return this.#value;
  }

  set value(value) {
    this.#value = value;
    this.retry();
  }

  /** Let the readers that were refused ask again. */
  retry() {
    for (const wake of this.#waiting.splice(0)) wake();
  }

  /**
   * Resolves once it is worth asking again.
   * @param {ApiError} error
   * @param {string | null} refused
   * @param {() => void} onDelay Called if that will not be at once.
   * @returns {Promise<void>}
   */
  async replace(error, refused, onDelay) {
    if (refused !== this.#value) return;
    if (error.status !== 401 || !this.renew) {
      onDelay();
      return new Promise((resolve) => this.#waiting.push(resolve));
    }
    const pause = this.#renewedAt + RENEW_PAUSE_MS - performance.now();
    if (pause > 0) onDelay();
    this.#renewal ??= this.#renewAfter(pause);
    return this.#renewal;
  }

  /** @param {number} pause */
  async #renewAfter(pause) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(0, pause)));
    try {
      if (this.renew) this.value = await this.renew();
    } catch (error) {
      console.warn("hwe-timeline: renewToken failed.", error);
    }
    this.#renewedAt = performance.now();
    this.#renewal = null;
  }
}
