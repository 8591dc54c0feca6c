/** The modules that the engine serves to pages, which this app's server passes through. */

/** @import * as Clicks from "../../../../../../src/highway_engine/console/clicks.js" */
/** @import * as Keys from "../../../../../../src/highway_engine/console/resends.js" */

export const MODULES = ["clicks", "numbers", "resends", "timeline"].map(
  (name) => new URL(`engine/${name}.js`, document.baseURI).href,
);

/** @type {Clicks.ClickGuard} */
export let clickGuard;
/** @type {Keys.Resends} */
export let resends;
/** @type {(text: string) => any} Once loaded, it keeps the digits of every number. */
export let parseJson = JSON.parse;

/** They are not imported above, since the page must be able to say that the engine is away. */
export async function loadModules() {
  const [clicks, numbers, keys] = await Promise.all(MODULES.map((url) => import(url)));
  clickGuard = new clicks.ClickGuard();
  resends = new keys.Resends();
  parseJson = numbers.parseJson;
}
