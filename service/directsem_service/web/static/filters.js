// The conditions that rows must meet.

import { previewOf, saveRecoding } from "./dataset.js";
import { button, byId, counted, element } from "./dom.js";
import { onSubmit, reporting, tell } from "./messages.js";
import { asCode, codesIn } from "./recoding.js";
import { known, namer, recoding, recodingOf, state, watch } from "./state.js";

const form = byId("filter-form");
const { column, op, value } = form.elements;

function inWords(rule) {
  const comparison = [...op.options].find((option) => option.value === (rule.op ?? "==")).text;
  return `${namer()(rule.column)} ${comparison} ${[rule.value ?? []].flat().join("; ")}`.trim();
}

/** The filter that the notes on reading propose for unfinished responses. */
function proposed() {
  const [, name, answer] =
    known.dataset?.notes.join(" ").match(/unfinished.*the filter '(.+?)' == (\S+) leaves/) ?? [];
  return name && { column: name, value: asCode(answer) };
}

function render() {
  const { filters } = recoding();
  const offer = proposed();
  byId("drop-unfinished").hidden = !offer || filters.some((rule) => rule.column === offer.column);
  const entries = filters.map((rule, i) => {
    const remove = reporting("data-problem", async () => {
      await saveRecoding({ filters: filters.toSpliced(i, 1) });
      byId("add-filter").focus();
    });
    const properties = { className: "small", ariaLabel: `Remove the filter ${inWords(rule)}` };
    return element("li", {}, element("span", {}, inWords(rule)), " ", button("Remove", remove, properties));
  });
  byId("filters").replaceChildren(...entries);
  byId("rows-kept").textContent =
    filters.length && known.preview && !known.preview.problem
      ? `The filters keep ${known.preview.rows.toLocaleString("en")} of ${counted(known.dataset.rows, "row")}.`
      : "";
}

function offerValues() {
  const described = known.dataset.columns.find(({ name }) => name === column.value);
  const own = recodingOf(column.value);
  const labels = new Map(Object.entries(own.labels ?? {}));
  const cells = described.levels ?? Object.keys(described.value_labels ?? {});
  const options = cells.map(
    (cell) => new Option(described.value_labels?.[cell] ?? cell, labels.get(cell) ?? cell),
  );
  byId("filter-values").replaceChildren(...options);
  value.closest("label").hidden = value.disabled = ["missing", "present"].includes(op.value);
  value.placeholder = op.value.endsWith("in") ? "Separate them with semicolons" : "";
  byId("filter-hint").textContent = own.reverse ? "A filter sees this item before it is reversed." : "";
}

async function add() {
  const given = op.value.endsWith("in") ? codesIn(value.value) : asCode(value.value.trim());
  const filters = [
    ...recoding().filters,
    { column: column.value, op: op.value, value: value.disabled ? null : given },
  ];
  const { problem } = await previewOf({ ...recoding(), filters });
  if (problem) throw new Error(problem.detail);
  await saveRecoding({ filters });
  byId("filter-dialog").close();
}

watch(() => [known.dataset, known.preview, JSON.stringify(state.override)], render);
byId("add-filter").onclick = () => {
  const nameOf = namer();
  form.reset();
  column.replaceChildren(...known.dataset.columns.map(({ name }) => new Option(nameOf(name), name)));
  offerValues();
  tell("filter-problem", null);
  byId("filter-dialog").showModal();
};
byId("drop-unfinished").onclick = reporting("data-problem", async () => {
  await saveRecoding({ filters: [...recoding().filters, proposed()] });
  byId("add-filter").focus();
});
column.onchange = op.onchange = offerValues;
onSubmit(form, "filter-problem", add);
