/** Cards for the travel tools' results: events and flights to pick from, and the ticket. */

import { asText, h, icon } from "./dom.js";

const DAY_MS = 86_400_000;

/**
 * @param {any} result
 * @param {(text: string) => void} say Sends a message, just as if it had been typed.
 * @returns {HTMLElement | null} Null for a result of any other shape.
 */
export function resultCard(result, say) {
  if (isTicket(result)) return ticket(result);
  if (hasRows(result?.flights)) return flights(result, say);
  if (hasRows(result?.events)) return events(result, say);
  return null;
}

/** @param {any} result */
export const isTicket = (result) => Boolean(result?.confirmation && result.flight_id);

/**
 * The offer that a booking means. As in book_ticket.py, an id alone may name several.
 * @param {any} search
 * @param {any} booking
 */
export const flightIn = (search, booking) =>
  search?.flights.find(
    (/** @type {any} */ flight) =>
      flight?.flight_id === asText(booking?.flight_id).replaceAll(" ", "").toUpperCase() &&
      Number(flight.price_usd) === Number(booking.price_usd),
  );

/** @param {unknown} rows */
const hasRows = (rows) => Array.isArray(rows) && rows.length > 0 && rows.every(Boolean);

/**
 * @param {any} search
 * @param {(text: string) => void} say
 */
function flights(search, say) {
  const lowest = Math.min(...search.flights.map((/** @type {any} */ f) => f.price_usd));
  const options = search.flights.map((/** @type {any} */ flight) =>
    h(
      "button",
      {
        type: "button",
        class: "offer",
        "data-sends": true,
        click: () => say(`Book flight ${flight.flight_id}`),
      },
      h("span", { class: "unseen" }, "Book "),
      flightLine(search, flight, Number(flight.price_usd) === lowest && search.flights.length > 1),
    ),
  );
  return offers(route(search), dates(search), options, search.note, "Pick a flight to book it");
}

/** @param {any} trip */
const route = (trip) => [place(trip.origin).city, icon("arrow"), place(trip.destination).city];

/** @param {any} trip */
const dates = ({ date, arrives_by }) =>
  arrives_by ? `${day(date)}, to arrive by ${day(arrives_by)}` : day(date);

/** @param {any} trip A search or a ticket. */
export const routeLine = (trip) =>
  h("span", { class: "route" }, h("strong", {}, route(trip)), " ", h("span", {}, dates(trip)));

/** @param {any} booking */
export const ticketLine = (booking) =>
  h(
    "li",
    {},
    routeLine(booking),
    flightLine(booking, booking),
    h("small", {}, "Confirmation ", h("code", {}, asText(booking.confirmation))),
  );

/**
 * @param {any} search
 * @param {any} flight
 */
export function flightLine(search, flight, lowest = false) {
  return h(
    "span",
    { class: "flight" },
    two("carrier", flight.airline, flight.flight_id),
    h("span", { class: "end" }, clock(flight.departs), h("small", {}, place(search.origin).code)),
    path(flight),
    h(
      "span",
      { class: "end" },
      clock(flight.arrives),
      h("small", {}, place(search.destination).code),
    ),
    two("price", price(flight.price_usd), lowest ? "Lowest" : ""),
  );
}

/**
 * @param {any} result
 * @param {(text: string) => void} say
 */
function events(result, say) {
  const options = result.events.map((/** @type {any} */ event) => {
    // A flight that lands on the day itself may land after the event.
    const eve = day(dayBefore(event.date), { month: "long", day: "numeric" });
    const wish = `Find me a flight to ${event.city ?? result.city}, arrival by ${eve}`;
    return h(
      "button",
      { type: "button", class: "offer event", "data-sends": true, click: () => say(wish) },
      two("leaf", day(event.date, { day: "numeric" }), day(event.date, { month: "short" })),
      two("what", event.name, event.venue),
      h("span", { class: "go" }, "Find flights", icon("arrow")),
    );
  });
  return offers([`Events in ${result.city}`], "", options, result.note, "");
}

/**
 * @param {(Node | string)[]} title
 * @param {string} aside
 * @param {HTMLElement[]} options
 * @param {unknown} note
 * @param {string} hint
 */
function offers(title, aside, options, note, hint) {
  return h(
    "div",
    { class: "card offers" },
    h("div", { class: "card-head" }, h("strong", {}, title), h("span", {}, aside)),
    options,
    h("p", { class: "fine" }, h("span", {}, asText(note)), h("span", {}, hint)),
  );
}

/** @param {any} booking */
function ticket(booking) {
  const [from, to] = [place(booking.origin), place(booking.destination)];
  const facts = {
    Date: day(booking.date),
    Departs: clock(booking.departs),
    Arrives: clock(booking.arrives),
    Flight: asText(booking.flight_id),
    Fare: price(booking.price_usd),
  };
  return h(
    "div",
    { class: "ticket", role: "group", "aria-label": "Ticket" },
    h(
      "div",
      { class: "ticket-top" },
      h(
        "div",
        { class: "ticket-head" },
        h("span", {}, icon("check"), `Booked with ${booking.airline}`),
        h("span", {}, "Confirmation", h("code", {}, asText(booking.confirmation))),
      ),
      h(
        "div",
        { class: "ticket-route" },
        two("airport", from.code, from.city),
        path(booking),
        two("airport", to.code, to.city),
      ),
    ),
    h(
      "div",
      { class: "ticket-stub" },
      h(
        "dl",
        {},
        Object.entries(facts).map(([name, value]) =>
          h("div", {}, h("dt", {}, name), h("dd", {}, value)),
        ),
      ),
      booking.note != null && h("p", { class: "fine" }, asText(booking.note)),
    ),
  );
}

/** @param {any} flight */
function path({ duration, stops }) {
  return h(
    "span",
    { class: "path" },
    h("small", {}, asText(duration)),
    h("span", { class: "line" }, icon("plane")),
    h("small", {}, stops ? `${stops} stop${stops > 1 ? "s" : ""}` : "Nonstop"),
  );
}

/**
 * @param {string} className
 * @param {unknown} large
 * @param {unknown} small
 */
function two(className, large, small) {
  const below = !!small && h("small", {}, asText(small));
  return h("span", { class: className }, h("strong", {}, asText(large)), " ", below, " ");
}

/** @param {unknown} time Such as "06:10+1", which is on the next day. */
function clock(time) {
  const [, hour, days] = /^(.*?)([+-]\d)?$/s.exec(asText(time)) ?? [];
  return h("strong", {}, hour, days && h("sup", {}, days));
}

/** @param {unknown} name Such as "San Francisco (SFO)". */
function place(name) {
  const [, city = asText(name), code = city] = /^(.*) \((\w{3})\)$/.exec(asText(name)) ?? [];
  return { city, code };
}

/**
 * Whether this is a YYYY-MM-DD that the calendar has. `Date` alone takes 30 February for March.
 * @param {string} text
 */
export const isDate = (text) => new Date(text).toJSON()?.slice(0, 10) === text;

/** @param {string} date */
const dayBefore = (date) =>
  isDate(date) ? new Date(Date.parse(date) - DAY_MS).toJSON().slice(0, 10) : date;

/** @param {unknown} dollars */
const price = (dollars) => `$${asText(dollars)}`;

/**
 * A YYYY-MM-DD date in words, and any other value as it is.
 * @param {unknown} date
 * @param {Intl.DateTimeFormatOptions} format
 */
export function day(date, format = { weekday: "short", month: "short", day: "numeric" }) {
  const text = asText(date);
  if (!isDate(text)) return text;
  const time = Date.parse(text);
  // A date that is further off than next year's says so.
  const far = Math.abs(time - Date.now()) > 300 * DAY_MS && format.month && format.day;
  const year = far ? "numeric" : format.year;
  return new Date(time).toLocaleDateString("en-US", { ...format, year, timeZone: "UTC" });
}
