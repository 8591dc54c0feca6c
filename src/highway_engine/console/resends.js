/** Idempotency keys, so that pressing again after a lost answer has no second effect. */

/** @typedef {{form: string, body: string | undefined, key: string}} Write */

export class Resends {
  /** @type {Set<Write>} Each may have taken effect, even one whose latest try was refused. */
  #failed = new Set();

  /**
   * A write that failed before gets the key that it had then. Any other gets a new one.
   * @template Answer
   * @param {string} form Where it comes from, such as the request's path.
   * @param {string | undefined} body
   * @param {(key: string) => Promise<Answer>} attempt
   */
  async send(form, body, attempt) {
    const earlier = [...this.#failed].filter((write) => write.form === form);
    const write = earlier.find((each) => each.body === body) ?? { form, body, key: newKey() };
    this.#failed.delete(write);
    try {
      const answer = await attempt(write.key);
      // The sender has moved on. If they say one of these again later, they mean it anew.
      for (const each of earlier) this.#failed.delete(each);
      return answer;
    } catch (error) {
      this.#failed.add(write);
      throw error;
    }
  }
}

/** `randomUUID` is missing on plain HTTP, which is how a phone reaches a laptop on stage. */
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
