import { keepsNumbers } from "./data/json.js";
import { restoreSession } from "./data/session.js";
import { App } from "./shell/app.js";
import { keepFocus } from "./ui/focus.js";
import { html, render } from "./ui/preact.js";

const root = document.getElementById("console");
if (keepsNumbers) {
  restoreSession();
  keepFocus(root);
  render(html`<${App} />`, root);
} else {
  root.textContent =
    "This browser would round large numbers, so it cannot show calls exactly. Please update it.";
}
