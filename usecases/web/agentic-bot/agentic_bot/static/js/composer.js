/** The message box. Each conversation has its own draft, whose text outlasts a reload. */

import { Tray } from "./attachments.js";
import { $, submitOnEnter } from "./dom.js";

/** @import { Upload } from "./attachments.js" */

/**
 * @typedef {object} Draft
 * @property {string} chat A run's id, or `NEW_CHAT`.
 * @property {string} text
 * @property {Upload[]} uploads
 * @property {string[]} unsent Messages that could not be sent, and have gone back into the text.
 */

export const NEW_CHAT = "new";

export class Composer {
  #input = /** @type {HTMLTextAreaElement} */ ($("#message"));
  #tray = new Tray();
  #send;
  /** @type {Map<string, Draft>} */
  #drafts = new Map();
  #draft = this.#draftOf(NEW_CHAT);

  /** @param {(text: string, uploads: Upload[]) => Promise<boolean>} send False if it failed. */
  constructor(send) {
    this.#send = send;
    $("#composer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
    this.#input.addEventListener("keydown", submitOnEnter);
    this.#input.addEventListener("input", () => this.#write(this.#draft, this.#input.value));
  }

  /** @param {string} chat */
  open(chat) {
    this.#draft.uploads = this.#tray.take();
    this.#draft = this.#draftOf(chat);
    this.#input.value = this.#draft.text;
    this.#tray.putBack(this.#draft.uploads);
  }

  /** @param {string} runId The run that the open chat has become. */
  belongTo(runId) {
    const draft = this.#draft;
    if (draft.chat === runId) return;
    this.#drafts.delete(draft.chat);
    sessionStorage.removeItem(storageKey(draft.chat));
    draft.chat = runId;
    this.#drafts.set(runId, draft);
    this.#write(draft, draft.text);
  }

  /** @param {string[]} undelivered These and the open draft's text go to the next new chat. */
  carryOver(undelivered) {
    const next = this.#draftOf(NEW_CHAT);
    this.#write(next, lines([next.text, ...undelivered, this.#draft.text]));
    this.#write(this.#draft, "");
  }

  /**
   * @param {boolean} isOpen
   * @param {string} placeholder
   */
  setState(isOpen, placeholder) {
    this.#input.placeholder = placeholder;
    for (const id of ["#message", "#send", "#attach"]) $(id).toggleAttribute("disabled", !isOpen);
  }

  focus() {
    this.#input.focus();
  }

  #submit() {
    const draft = this.#draft;
    const { returned, rest } = split(draft);
    draft.unsent = [];
    this.#write(draft, "");
    const texts = [...returned, rest.trim()].filter(Boolean);
    const [last, uploads] = [texts.pop() ?? "", this.#tray.take()];
    for (const text of texts) this.#sendOrReturn(draft, text, []);
    if (last || uploads.length) this.#sendOrReturn(draft, last, uploads);
  }

  /**
   * @param {Draft} draft Another may be open by the time that the message fails.
   * @param {string} text
   * @param {Upload[]} uploads
   */
  async #sendOrReturn(draft, text, uploads) {
    if (await this.#send(text, uploads)) return;
    if (draft === this.#draft) this.#tray.putBack(uploads);
    else draft.uploads.unshift(...uploads);
    const { returned, rest } = split(draft);
    draft.unsent = [...returned, text].filter(Boolean);
    this.#write(draft, lines([...draft.unsent, rest]));
  }

  /** @param {string} chat */
  #draftOf(chat) {
    const text = sessionStorage.getItem(storageKey(chat)) ?? "";
    const draft = this.#drafts.get(chat) ?? { chat, text, uploads: [], unsent: [] };
    this.#drafts.set(chat, draft);
    return draft;
  }

  /**
   * @param {Draft} draft
   * @param {string} text
   */
  #write(draft, text) {
    draft.text = text;
    if (draft === this.#draft && this.#input.value !== text) this.#input.value = text;
    if (text) sessionStorage.setItem(storageKey(draft.chat), text);
    else sessionStorage.removeItem(storageKey(draft.chat));
  }
}

/**
 * Any of the unsent may have arrived, so each goes again as itself, never as part of another.
 * @param {Draft} draft
 */
function split({ text, unsent }) {
  const returned = lines(unsent);
  const isIntact = `${text}\n`.startsWith(`${returned}\n`);
  if (!returned || !isIntact) return { returned: [], rest: text };
  return { returned: unsent, rest: text.slice(returned.length + 1) };
}

/** @param {string[]} texts */
const lines = (texts) => texts.filter(Boolean).join("\n");

/** @param {string} chat */
const storageKey = (chat) => `draft ${chat}`;
