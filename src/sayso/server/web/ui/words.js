// How figures, and the ledger's kinds of thing, read on screen.

export const REASONS = {
  interrupt: "Interrupt",
  action: "Policy",
  cost: "Budget",
  progress: "No progress",
  custom: "Breakpoint",
  error: "Rule failed",
  unknown_outcome: "Unknown outcome",
};

export const KINDS = {
  tool: "Tool call",
  worker: "Hand-over",
  plan: "Plan",
  model: "Model request",
  question: "Question",
};

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const figure = (number) => Number(number).toLocaleString("en");

export const count = (number, noun, plural = `${noun}s`) =>
  `${figure(number)} ${+number === 1 ? noun : plural}`;

export function dollars(amount) {
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: amount < 0.01 ? 6 : amount < 1 ? 4 : 2 };
  return `$${Number(amount).toLocaleString("en", digits)}`;
}

/** @type {(names: string[], type?: Intl.ListFormatType) => string} */
export const listed = (names, type = "conjunction") => new Intl.ListFormat("en", { type }).format(names);
