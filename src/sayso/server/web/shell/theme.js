import { saved, store } from "../data/store.js";
import { IconButton } from "../ui/icon.js";
import { html } from "../ui/preact.js";

const chosen = saved("theme");
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");
const theme = store();

function apply() {
  theme.set(chosen.get() ?? systemTheme());
  document.documentElement.dataset.theme = theme.get();
}
apply();
chosen.watch(apply);
system.addEventListener("change", apply);

/** Switches the theme. Switching back to the system's own follows the system again. */
export function ThemeButton() {
  const other = theme.use() === "dark" ? "light" : "dark";
  const flip = () => chosen.set(other === systemTheme() ? null : other);
  return html`
    <${IconButton} icon=${other === "dark" ? "moon" : "sun"} label="Use the ${other} theme" onClick=${flip} />
  `;
}
