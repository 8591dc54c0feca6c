/** Files: those that wait in the message box, and those of a message that was sent. */

import { $, fill, h, icon } from "./dom.js";
import { showProblem } from "./problems.js";
import { upload } from "./server.js";

/** @typedef {{file_id: string, media_type: string, name: string}} Attachment */
/** @typedef {{name: string, uploaded: Promise<Attachment>, isReady?: boolean}} Upload */

const PICTURES = new Set(["image/gif", "image/jpeg", "image/png", "image/webp"]);

/** A file is uploaded as soon as it is picked, pasted or dropped. */
export class Tray {
  /** @type {Upload[]} */
  #uploads = [];

  constructor() {
    const picker = /** @type {HTMLInputElement} */ ($("#picker"));
    $("#attach").addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      this.#add(picker.files);
      picker.value = "";
    });
    $("#message").addEventListener("paste", (event) => {
      // Text that is copied from an office program comes with a picture of itself.
      if (!event.clipboardData?.getData("text/plain")) this.#add(event.clipboardData?.files);
    });
    $(".chat").addEventListener("dragover", (event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    });
    $(".chat").addEventListener("drop", (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.#add(event.dataTransfer.files);
    });
  }

  /** Empties the tray. */
  take() {
    const taken = this.#uploads;
    this.#show([]);
    return taken;
  }

  /** @param {Upload[]} uploads Those of a message that could not be sent. */
  putBack(uploads) {
    this.#show([...uploads.filter((each) => each.isReady !== false), ...this.#uploads]);
  }

  /** @param {FileList | null | undefined} files */
  #add(files) {
    if (!files?.length) return;
    showProblem($("#problem"), "");
    for (const file of files) {
      /** @type {Upload} */
      const added = { name: file.name, uploaded: upload(file) };
      this.#show([...this.#uploads, added]);
      added.uploaded.then(
        () => {
          added.isReady = true;
          this.#show(this.#uploads);
        },
        (error) => {
          added.isReady = false;
          this.#remove(added);
          error.message = `${file.name}: ${error.message}`;
          showProblem($("#problem"), error);
        },
      );
    }
    $("#message").focus();
  }

  /** @param {Upload} removed */
  #remove(removed) {
    this.#show(this.#uploads.filter((each) => each !== removed));
  }

  /** @param {Upload[]} uploads */
  #show(uploads) {
    this.#uploads = uploads;
    const chips = uploads.map((each) => {
      const click = () => {
        this.#remove(each);
        $("#message").focus();
      };
      const remove = { type: "button", class: "plain", "aria-label": `Remove ${each.name}`, click };
      return h(
        "li",
        { class: "file", "aria-busy": String(!each.isReady) },
        icon("clip"),
        h("span", {}, each.name),
        h("button", remove, icon("close")),
      );
    });
    fill($("#tray"), chips);
    $("#tray").hidden = !uploads.length;
  }
}

/** @param {Attachment} attachment */
export function attachmentLink({ file_id, media_type, name }) {
  const href = `api/files/${encodeURIComponent(file_id)}`;
  const label = name || "File";
  return PICTURES.has(media_type)
    ? h("a", { href, download: name, class: "picture" }, h("img", { src: href, alt: label }))
    : h("a", { href, download: name, class: "file" }, icon("clip"), h("span", {}, label));
}
