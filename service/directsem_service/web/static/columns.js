// The table of a dataset's columns, as recoded.

import { button, byId, counted, element, hint, rove } from "./dom.js";
import { inPageWords } from "./messages.js";
import { editRecoding } from "./recoding.js";
import { batteries, known, recoding, recodingOf, state, watch } from "./state.js";

const ticked = new Set();
const rounded = (number) => Number(number.toPrecision(6));

function summary(own) {
  const parts = [
    own.missing_codes?.length && `${own.missing_codes.join("; ")} missing`,
    own.real_values?.length && `${own.real_values.join("; ")} real`,
    own.split?.length && "split",
    Object.keys(own.labels ?? {}).length && "answers numbered",
    own.reverse && `reversed on ${own.reverse.join(" to ")}`,
    (own.reference ?? null) !== null && `categories, reference ${own.reference}`,
    own.ordinal && "ordinal",
  ];
  return parts.filter(Boolean).join(", ");
}

function values(column, shown = column) {
  if (shown.range) return shown.range.map(rounded).join(" to ");
  const labels = shown.bars?.length ? shown.bars.map((bar) => bar.label) : column.levels;
  if (!labels) return "Empty";
  const count = shown.bars?.length || column.level_count;
  return `${counted(count, "answer")}: ${labels.slice(0, 3).join(", ").slice(0, 60)}${count > 3 ? "…" : ""}`;
}

function wording({ value_labels }, shown) {
  const labels = Object.entries(value_labels ?? {}).map(([code, label]) => `${code} = ${label}`);
  if (labels.length) return `In the file: ${labels.slice(0, 8).join(", ")}${labels.length > 8 ? "…" : ""}`;
  return shown?.scales.length === 1 ? shown.scales[0] : "";
}

function distribution(bars = []) {
  const most = Math.max(...bars.map((bar) => bar.count));
  const title = bars.map(({ label, count }) => `${label}: ${count}`).join(", ");
  const drawn = bars.map(({ count }) => {
    const bar = element("i");
    bar.style.height = `${(100 * count) / most}%`;
    return bar;
  });
  return (
    bars.length > 0 && element("span", { className: "bars", role: "img", ariaLabel: title, title }, ...drawn)
  );
}

function flag(column, own, shown) {
  const explained = [
    ...(own.missing_codes ?? []),
    ...(own.real_values ?? []),
    ...Object.keys(own.labels ?? {}),
  ];
  const suspects = column.likely_missing_codes.filter(
    (code) => !explained.map(String).includes(String(code)),
  );
  if (suspects.length) return `Possible missing code: ${suspects.join("; ")}`;
  if (shown?.problem) return inPageWords(shown.problem.detail);
  return shown?.scales.length > 1 && !shown.range
    ? "Its answers fit several scales. Number them under Recode."
    : "";
}

function row(column, own, shown) {
  const name = own.rename ?? column.name;
  const box = element("input", {
    type: "checkbox",
    value: column.name,
    ariaLabel: `Select ${name}`,
    checked: ticked.has(column.name),
  });
  const recode = button("Recode", () => editRecoding([column.name]), {
    className: "small",
    ariaLabel: `Recode ${name}`,
    value: column.name,
  });
  const about = [own.rename && `was ${column.name}`, column.label].filter(Boolean).join(": ");
  return element(
    "tr",
    {},
    element("td", {}, box),
    element("th", { scope: "row" }, element("span", {}, name), hint(about)),
    element(
      "td",
      {},
      distribution(shown?.bars),
      values(column, shown),
      hint(wording(column, shown)),
      element("span", { className: "flag" }, flag(column, own, shown)),
    ),
    element("td", { className: "number" }, (shown ?? column).missing.toLocaleString("en")),
    element("td", {}, recode, " ", element("span", { className: "hint recoded" }, summary(own))),
  );
}

const boxes = () => [...byId("columns").querySelectorAll("tr:not([hidden]) input")];

function renderSelection() {
  for (const box of byId("columns").querySelectorAll("input")) box.checked = ticked.has(box.value);
  byId("recode-ticked").disabled = !ticked.size;
  byId("recode-ticked").textContent = ticked.size ? `Recode the ${ticked.size} ticked` : "Recode the ticked";
  byId("tick-all").checked = ticked.size > 0 && boxes().every((box) => box.checked);
}

function tick(some, checked) {
  for (const box of some) ticked[checked ? "add" : "delete"](box.value);
  renderSelection();
}

function search() {
  const words = byId("find-column").value.toLowerCase();
  for (const line of byId("columns").rows)
    line.hidden = !line.cells[1].textContent.toLowerCase().includes(words);
  rove(byId("columns"));
}

function render() {
  const rules = recoding();
  const shown = new Map(known.preview?.columns.map((column) => [column.name, column]));
  const focused = byId("columns").contains(document.activeElement) && document.activeElement;
  const rows = known.dataset?.columns.map((c) => row(c, recodingOf(c.name, rules), shown.get(c.name))) ?? [];
  byId("columns").replaceChildren(...rows);
  search();
  renderSelection();
  if (focused)
    [...byId("columns").querySelectorAll(focused.tagName)]
      .find((own) => own.value === focused.value)
      ?.focus();
  const offered = batteries().map(({ stem, items }) =>
    button(`${stem} (${items.length})`, () => editRecoding(items), {
      className: "small",
      title: stem,
      ariaLabel: `Recode the battery ${stem}`,
    }),
  );
  const hadFocus = [...byId("batteries").children].indexOf(document.activeElement);
  byId("batteries").replaceChildren(...offered);
  byId("batteries").parentElement.hidden = !offered.length;
  offered[hadFocus]?.focus();
}

watch(
  () => [known.dataset?.id],
  () => (byId("find-column").value = ""),
);
watch(
  () => [known.dataset],
  () => ticked.clear(),
);
watch(() => [known.dataset, known.preview, JSON.stringify(state.override)], render);

let anchor = null;
byId("columns").onclick = ({ target, shiftKey }) => {
  if (target.type !== "checkbox") return;
  const all = boxes();
  const ends = [all.indexOf(target), all.indexOf(shiftKey && all.includes(anchor) ? anchor : target)];
  tick(all.slice(Math.min(...ends), Math.max(...ends) + 1), target.checked);
  anchor = target;
};
byId("tick-all").onchange = ({ target }) => tick(boxes(), target.checked);
byId("find-column").oninput = search;
byId("recode-ticked").onclick = () =>
  editRecoding(known.dataset.columns.map((column) => column.name).filter((name) => ticked.has(name)));
