/** JSON whose numbers keep their digits. `JSON.parse` alone rounds 1234567890123456789. */

/** A number that JavaScript would write differently. It prints and serializes as it was written. */
class WrittenNumber extends Number {
  #text;

  /** @param {string} text */
  constructor(text) {
    super(text);
    this.#text = text;
  }

  toString() {
    return this.#text;
  }

  toJSON() {
    return /** @type {any} */ (JSON).rawJSON(this.#text);
  }
}

/**
 * Like `JSON.parse`, but `JSON.stringify` and `String` give each number back as it was written.
 * @param {string} text
 */
export const parseJson = (text) => JSON.parse(text, keepDigits);

/**
 * @param {string} _name
 * @param {unknown} value
 * @param {{source: string}} [context] Browsers from before 2025 may not give it.
 */
function keepDigits(_name, value, context) {
  if (typeof value !== "number") return value;
  if (context) return context.source === String(value) ? value : new WrittenNumber(context.source);
  if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  throw new Error("This browser would round a long number. Use a newer one.");
}
