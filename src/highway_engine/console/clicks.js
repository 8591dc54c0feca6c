/**
 * Keeps a click, a tap or an Enter from landing on a control that it was not meant for.
 *
 * A button or a link that has just appeared or moved is held: it has `aria-disabled`, and the
 * page's style sheet lets the pointer pass through it. The keyboard follows the focus and not a
 * place on the screen, so from it only a held or doubled key is refused.
 *
 * A control with `data-sends` sends something at every press, so it is also held after each.
 */

/** How long a person needs to notice a change, and the usual limit of a double click. */
const SETTLE_MS = 500;
/** The slowest double click, or double Enter. */
const DOUBLE_MS = 800;
/** For movement that no change of the document announces, such as a font that loads. */
const POLL_MS = 50;
const STILL_PX = 4;

/**
 * @typedef {object} Place
 * @property {number} x
 * @property {number} y
 * @property {number} scrolledX How far the boxes around the control are scrolled, in sum.
 * @property {number} scrolledY
 * @property {number} room How far they can be scrolled.
 */
/** @typedef {{place: Place, until: number}} Watch */

/**
 * What a control does, if a redrawn page may have an equal one in its stead.
 * @param {Element} control
 */
export function purpose(control) {
  const about = control.getAttribute("data-about");
  return about ? `${about} ${control.textContent}` : control.getAttribute("href");
}

export class ClickGuard {
  /** @type {Map<Element, Watch>} */
  #watched = new Map();
  #timer = 0;
  #press = { x: 0, y: 0, time: -Infinity, refused: false };
  /** @type {Element | undefined} Between a press that was let through and its release. */
  #pressed;
  /** Until this time, Enter or Space would be the second half of a double press. */
  #keysHeldUntil = 0;
  /** @type {EventTarget | null} */
  #keyTarget = null;
  /** @type {Element | null} Where the focus was when the page last changed. */
  #focusLeftOn = null;

  constructor() {
    const everything = { subtree: true, childList: true, characterData: true, attributes: true };
    new MutationObserver(() => {
      this.#focusLeftOn = document.activeElement;
      this.#survey();
    }).observe(document.body, everything);

    addEventListener("pointerdown", (event) => this.#pointerDown(event), true);
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, () => (this.#pressed = undefined), true);
    }
    // A refused press neither moves the focus nor selects text.
    addEventListener("mousedown", (event) => this.#press.refused && swallow(event), true);
    addEventListener("click", (event) => this.#click(event), true);
    addEventListener("keydown", (event) => this.#keyDown(event), true);
    addEventListener("input", () => (this.#keysHeldUntil = 0), true);
    this.#survey();
  }

  /** Call this after scrolling by script. Any other scrolling is taken to be the reader's own. */
  pageScrolled() {
    this.#survey(true);
  }

  #survey(pageScrolled = false) {
    const now = performance.now();
    const before = this.#watched;
    const gone = [...before].filter(([control]) => !control.isConnected);
    const replaced = Map.groupBy(gone, ([control]) => purpose(control));
    replaced.delete(null);

    this.#watched = new Map();
    for (const [control, place] of placesOfControls()) {
      const isStill = (/** @type {Watch} */ watch) => !hasMoved(watch, place, pageScrolled);
      const known = before.get(control);
      const candidates = known ? [known] : replaced.get(purpose(control))?.map(([, w]) => w);
      const still = candidates?.find(isStill);
      if (still && isScrolledAlike(still.place, place)) {
        // It keeps its first place, so that a slow drift adds up.
        this.#watched.set(control, { ...still, place: { ...still.place, room: place.room } });
      } else {
        const until = Math.max(known?.until ?? 0, still?.until ?? this.#holdEnd(control, now));
        this.#watched.set(control, { place, until });
      }
    }

    let next = now + POLL_MS;
    for (const [control, { until }] of this.#watched) {
      const state = until > now && control !== this.#pressed ? "true" : null;
      if (control.ariaDisabled !== state) control.ariaDisabled = state;
      if (state) next = Math.min(next, until);
    }
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#survey(), next - now);
  }

  /**
   * @param {Element} control It has appeared or moved.
   * @param {number} now
   */
  #holdEnd(control, now) {
    const secondClick = covers(control, this.#press) ? this.#press.time + DOUBLE_MS : 0;
    return Math.max(now + SETTLE_MS, secondClick);
  }

  /**
   * @param {Element} control
   * @param {number} until
   */
  #hold(control, until) {
    const watch = this.#watched.get(control);
    if (watch) watch.until = Math.max(watch.until, until);
    this.#survey();
  }

  /** @param {PointerEvent} event */
  #pointerDown(event) {
    this.#pressed = undefined;
    this.#survey();
    const target = /** @type {Element} */ (event.target);
    // A busy page hears of a press late, so the event's own time counts.
    const [control, watch] =
      [...this.#watched].find(
        ([each]) => each.contains(target) || (target.contains(each) && covers(each, event)),
      ) ?? [];
    const refused = Boolean(watch && watch.until > event.timeStamp);
    this.#press = { x: event.x, y: event.y, time: event.timeStamp, refused };
    this.#keysHeldUntil = 0;
    if (!control) return;
    if (!refused) this.#pressed = control;
    else {
      // A burst of clicks is one gesture, however long it lasts.
      this.#hold(control, event.timeStamp + SETTLE_MS);
      control.animate({ opacity: [0.35, 1] }, { duration: SETTLE_MS, easing: "ease-in" });
    }
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const isRefused = event.detail > 0 && this.#press.refused;
    this.#press.refused = false;
    if (isRefused) return swallow(event);
    const sender = /** @type {Element} */ (event.target).closest("[data-sends]");
    if (sender) this.#hold(sender, event.timeStamp + DOUBLE_MS);
  }

  /** @param {KeyboardEvent} event */
  #keyDown(event) {
    const target = /** @type {Element} */ (event.target);
    const activates =
      (event.key === "Enter" && target.matches("button, a, input, select")) ||
      (event.key === " " && target.matches("button"));
    if (!activates || event.isComposing) {
      this.#keysHeldUntil = 0;
      return;
    }
    // A second press is harmless where the first one was, unless each one sends something.
    const isRisky =
      target === this.#keyTarget ? target.matches("[data-sends]") : target === this.#focusLeftOn;
    if (event.repeat || (isRisky && event.timeStamp < this.#keysHeldUntil)) {
      this.#keysHeldUntil = Math.max(this.#keysHeldUntil, event.timeStamp + SETTLE_MS);
      return swallow(event);
    }
    this.#keyTarget = target;
    this.#keysHeldUntil = event.timeStamp + DOUBLE_MS;
  }
}

/**
 * The controls that a pointer can reach. Those behind a dialog appear anew when it closes.
 * @returns {[Element, Place][]}
 */
function placesOfControls() {
  /** @type {Map<Element, Omit<Place, "x" | "y">>} */
  const boxes = new Map();
  /**
   * @param {Element | null} box
   * @returns {Omit<Place, "x" | "y">}
   */
  function scrolling(box) {
    if (!box) return { scrolledX: 0, scrolledY: 0, room: 0 };
    let sums = boxes.get(box);
    if (!sums) {
      const { scrolledX, scrolledY, room } = scrolling(box.parentElement);
      sums = {
        scrolledX: scrolledX + box.scrollLeft,
        scrolledY: scrolledY + box.scrollTop,
        room: room + box.scrollHeight - box.clientHeight,
      };
      boxes.set(box, sums);
    }
    return sums;
  }

  const layer = [...document.querySelectorAll("dialog:modal")].at(-1) ?? document;
  return [...layer.querySelectorAll("button, a[href]")]
    .filter((control) => control.checkVisibility())
    .map((control) => {
      const { x, y, width, height } = control.getBoundingClientRect();
      const centre = { x: x + width / 2, y: y + height / 2 };
      return [control, { ...centre, ...scrolling(control.parentElement) }];
    });
}

/**
 * Whether a control is elsewhere on the screen, other than by the reader's own scrolling.
 * @param {Watch} watch
 * @param {Place} place
 * @param {boolean} pageScrolled
 */
function hasMoved({ place: old }, place, pageScrolled) {
  const [dx, dy] = [place.x - old.x, place.y - old.y];
  if (Math.hypot(dx, dy) <= STILL_PX) return false;
  // The browser, too, scrolls a box whose content shrinks.
  if (pageScrolled || place.room !== old.room) return true;
  const inLayoutX = dx + place.scrolledX - old.scrolledX;
  const inLayoutY = dy + place.scrolledY - old.scrolledY;
  return Math.hypot(inLayoutX, inLayoutY) > STILL_PX;
}

/**
 * @param {Place} a
 * @param {Place} b
 */
const isScrolledAlike = (a, b) => a.scrolledX === b.scrolledX && a.scrolledY === b.scrolledY;

/**
 * @param {Element} control
 * @param {{x: number, y: number}} point
 */
function covers(control, { x, y }) {
  const { left, right, top, bottom } = control.getBoundingClientRect();
  return left <= x && x <= right && top <= y && y <= bottom;
}

/** @param {Event} event */
function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
