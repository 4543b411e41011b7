// The layout of every page: a list beside one of its entries. At phone width only one of the two is shown.

import { Icon } from "./icon.js";
import { html, useLayoutEffect, useRef } from "./preact.js";
import { Pending, Problem } from "./states.js";

/** Whether the list and the detail stand side by side. The width is that of layout.css. */
export const isWide = () => matchMedia("(width > 760px)").matches;

export function Split({ title, tools, filters, list, showDetail, children }) {
  return html`
    <main class="split ${showDetail ? "on-detail" : "on-list"}" tabindex="-1">
      <h1 class="unseen">${title}</h1>
      <div class="side" tabindex="-1">
        <div class="side-head">
          <span class="side-title" aria-hidden="true">${title}</span>
          ${tools}
        </div>
        ${filters && html`<div class="filters" role="search">${filters}</div>`}
        <div class="side-list">${list}</div>
      </div>
      <div class="detail" tabindex="-1">${children}</div>
    </main>
  `;
}

export function Back({ href, children }) {
  return html`
    <a class="button quiet back" href=${href}>
      <${Icon} name="back" />
      ${children}
    </a>
  `;
}

/** The rows of a `useList`, or what stands for them. */
export function Rows({ of, label, empty, row }) {
  if (!of.items) return html`<${Pending} of=${of} />`;
  return html`
    ${of.error?.status > 0 && html`<${Problem} error=${of.error} retry=${of.reload} />`}
    ${
      of.items.length
        ? html`
            <ul class="rows" aria-label=${label}>
              ${of.items.map(row)}
            </ul>
          `
        : empty
    }
    ${of.more && html`<button type="button" class="button quiet more" onClick=${of.more}>Show more</button>`}
  `;
}

export function Row({ selected, faded, beside, children, ...rest }) {
  const anchor = useRef(null);
  useLayoutEffect(() => void (selected && anchor.current.scrollIntoView({ block: "nearest" })), [selected]);
  return html`
    <li>
      ${beside}
      <a ref=${anchor} class="row ${faded ? "faded" : ""}" aria-current=${selected} ...${rest}>${children}</a>
    </li>
  `;
}

/** A filter. `options` are pairs of a value and its label, and `all` is the label for no filter. */
export function Filter({ label, all, options, value, onChange }) {
  return html`
    <select aria-label=${label} value=${value} onChange=${(event) => onChange(event.target.value)}>
      <option value="">${all}</option>
      ${options.map(([each, text]) => html`<option key=${each} value=${each}>${text}</option>`)}
    </select>
  `;
}
