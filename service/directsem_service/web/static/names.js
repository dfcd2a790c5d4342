// Getting names into the model: by a click, or by completing what is typed.

import { button, byId, element, hint, rove } from "./dom.js";
import { replaceRange } from "./editor.js";
import { isStudy, known, state, variables, watch } from "./state.js";
import { quoted } from "./syntax.js";

const LONGEST = 28;
const MOST_OFFERED = 6;
const text = byId("model");
const list = byId("completions");
const offered = () => (isStudy() ? [] : variables());

function insert(name, start = text.selectionStart, end = text.selectionEnd) {
  const before = text.value.slice(0, start).split("\n").pop();
  const after = text.value.slice(end).split("\n")[0];
  const lead =
    (before && !/[\s*:(]$/.test(before) ? " " : "") + (/[^\s~+*:=(|;]\s*$/.test(before) ? "+ " : "");
  const joins = /^\s*[\p{L}\p{N}_"]/u.test(after) ? " +" : "";
  const trail = joins + (/^[^\s*:)]/.test(after) ? " " : "");
  replaceRange(start, end, lead + quoted(name) + trail);
}

/** Questions of one battery open alike, so a long name shows the part in which it differs from its neighbours. */
function shortened(name, neighbours) {
  if (name.length <= LONGEST) return name;
  const shared = neighbours.map((other = "") => [...name].findIndex((letter, i) => letter !== [...other][i]));
  const start = name.lastIndexOf(" ", Math.max(0, ...shared)) + 1;
  const rest = name.slice(start);
  return `${start ? "…" : ""}${rest.length > LONGEST ? `${rest.slice(0, LONGEST - 1)}…` : rest}`;
}

function renderChips() {
  const all = offered();
  const order = all.map(({ name }) => name).sort();
  const places = new Map(order.map((name, i) => [name, i]));
  const chip = ({ name, question }) => {
    const at = places.get(name);
    // After a click typing goes on in the text. From the keyboard, focus stays to pick the next name.
    const onclick = (event) => (insert(name), event.detail || event.target.focus());
    const title = [name, question].filter(Boolean).join(": ");
    return button(shortened(name, [order[at - 1], order[at + 1]]), onclick, {
      className: "small",
      title,
      ariaLabel: name,
    });
  };
  byId("names").replaceChildren(...all.map(chip));
  rove(byId("names"));
}

let completions = [];
let active = -1;

function activate(index) {
  active = index;
  [...list.children].forEach((option, i) => (option.ariaSelected = i === index));
  text.ariaActiveDescendantElement = list.children[index] ?? null;
}

function close() {
  completions = [];
  list.replaceChildren();
  activate(-1);
}

function complete() {
  const caret = text.selectionStart;
  const line = text.value.slice(0, caret).split("\n").pop();
  const typed = line.match(/[\p{L}_][\p{L}\p{M}\p{N}_.]*$/u)?.[0];
  const all = [...offered(), ...(known.check?.latent ?? []).map((name) => ({ name, question: "factor" }))];
  close();
  const isOutside =
    line.includes("#") || line.split('"').length % 2 === 0 || /^[\p{L}\p{N}_]/u.test(text.value.slice(caret));
  if (!typed || isOutside || all.some(({ name }) => name === typed)) return;
  const word = typed.toLowerCase();
  const opens = ({ name }) => name.toLowerCase().startsWith(word);
  const holds = ({ name, question }) =>
    word.length > 2 && `${name} ${question ?? ""}`.toLowerCase().includes(word);
  const found = [...new Set([...all.filter(opens), ...all.filter(holds)])].slice(0, MOST_OFFERED);
  completions = found.map(
    ({ name }) =>
      () => (replaceRange(caret - typed.length, caret, quoted(name)), close()),
  );
  const option = ({ name, question }, i) =>
    element(
      "li",
      { role: "option", onmousedown: (event) => (event.preventDefault(), completions[i]()) },
      name,
      " ",
      hint(question),
    );
  list.replaceChildren(...found.map(option));
  list.style.setProperty(
    "--line-number",
    text.value.slice(0, caret).split("\n").length - text.scrollTop / 22,
  );
}

/** Enter starts a new line unless an entry was picked with the arrows. */
function onKey(event) {
  const count = completions.length;
  const action = {
    ArrowDown: () => activate((active + 1) % count),
    ArrowUp: () => activate((Math.max(active, 0) + count - 1) % count),
    Tab: !event.shiftKey && completions[Math.max(active, 0)],
    Enter: completions[active],
    Escape: close,
  }[event.key];
  if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) close();
  if (!count || !action) return;
  event.preventDefault();
  action();
}

const columnInputs = () => [known.dataset, JSON.stringify(state.override), isStudy()];
watch(columnInputs, renderChips);
watch(
  () => [...columnInputs(), known.check],
  () => {
    for (const chip of byId("names").children)
      chip.classList.toggle("used", !!known.check?.observed.includes(chip.ariaLabel));
  },
);
text.addEventListener("input", (event) =>
  event.data?.length > 1 || event.inputType.startsWith("history") ? close() : complete(),
);
text.addEventListener("keydown", onKey);
text.addEventListener("blur", close);
text.addEventListener("click", close);
