/** Icons, the theme, the projector size, and which pane a phone shows. */

import { $, icon } from "./dom.js";

export function setUpAppearance() {
  const root = document.documentElement;
  for (const element of document.querySelectorAll("[data-icon]")) {
    element.prepend(icon(/** @type {any} */ (element.getAttribute("data-icon"))));
  }

  const apply = () => {
    root.style.colorScheme = localStorage.getItem("theme") ?? "";
    const projector = localStorage.getItem("projector") === "true";
    root.toggleAttribute("data-projector", projector);
    $("#projector").ariaPressed = String(projector);
  };
  $("#theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
    if (theme === system) localStorage.removeItem("theme");
    else localStorage.setItem("theme", theme);
    apply();
  });
  $("#projector").addEventListener("click", () => {
    localStorage.setItem("projector", String(!root.hasAttribute("data-projector")));
    apply();
  });
  apply();

  const tabs = document.querySelectorAll("[data-show]");
  for (const tab of tabs) {
    tab.addEventListener("click", () => {
      document.body.dataset.pane = tab.getAttribute("data-show") ?? "";
      for (const other of tabs) other.ariaPressed = String(other === tab);
    });
  }
}
