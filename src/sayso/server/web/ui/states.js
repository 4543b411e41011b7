// What a view shows in place of its content.

import { visible } from "../values/visible.js";
import { Icon, IconButton } from "./icon.js";
import { html } from "./preact.js";

export function Empty({ icon, title, children }) {
  return html`
    <div class="empty">
      ${icon && html`<span class="empty-icon"><${Icon} name=${icon} /></span>`}
      <p class="empty-title">${title}</p>
      ${children && html`<p>${children}</p>`}
    </div>
  `;
}

export function Problem({ error, retry, retryLabel = "Try again" }) {
  if (!error) return null;
  return html`
    <div class="problem" role="alert">
      <${Icon} name="alert" />
      <p>${visible(error.message)}</p>
      ${retry && html`<button type="button" class="button" onClick=${() => retry()}>${retryLabel}</button>`}
    </div>
  `;
}

/** A message at the foot of every page, which stays until it is dismissed. */
export function Notice({ onDismiss, children }) {
  return html`
    <div class="problem notice" role="alert">
      <${Icon} name="alert" />
      <p>${children}</p>
      <${IconButton} icon="cross" label="Dismiss" onClick=${onDismiss} />
    </div>
  `;
}

/** Stands for something that has not loaded: its `error` if it has one, and else a skeleton. */
export function Pending({ of }) {
  if (of.error) return html`<div class="pending"><${Problem} error=${of.error} retry=${of.reload} /></div>`;
  return html`
    <div class="pending skeleton" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  `;
}
