// The dialog that recodes one column, or a whole battery at once.

import { read } from "./api.js";
import { pathOf, previewOf, saveRecoding, setDataset } from "./dataset.js";
import { button, byId, counted, element, hint } from "./dom.js";
import { offerFixes, onSubmit, reporting, tell } from "./messages.js";
import { known, namer, recoding, recodingOf, state, update } from "./state.js";
import { renamed } from "./syntax.js";

const form = byId("recode-form");
const fields = form.elements;
/** The columns in the dialog, and a row for each of their answers. */
let items = [];
let answers = [];
/** The shared fields that were changed. The others leave each column as it is, since columns may differ. */
const touched = new Set();

export const asCode = (text) => (text.trim() && Number.isFinite(Number(text)) ? Number(text) : text);
export const codesIn = (text) =>
  text
    .split(";")
    .map((code) => code.trim())
    .filter(Boolean)
    .map(asCode);
const shared = (values) =>
  new Set(values.map((value) => JSON.stringify(value))).size === 1 ? values[0] : undefined;

/** A column's answers, each as its stored cell and its words. */
function answersOf({ type, levels, level_count, value_labels }) {
  if (type === "numeric") return Object.entries(value_labels ?? {}).sort(([a], [b]) => a - b);
  return level_count > levels.length ? [] : levels.map((level) => [level, value_labels?.[level] ?? level]);
}

/** The recoding may name an answer by its cell or by its words, and a number as text. */
function savedFor({ own }, cell, words) {
  const names = (code) => [cell, words].some((name) => name.toLowerCase() === String(code).toLowerCase());
  const [, number] = Object.entries(own.labels ?? {}).find(([label]) => names(label)) ?? [];
  return { names, number, isMissing: number === null || (own.missing_codes ?? []).some(names) };
}

function proposal(item, cell, words) {
  const { number, isMissing } = savedFor(item, cell, words);
  const isSuspect = item.column.likely_missing_codes.map(String).includes(cell);
  const isNumbered = Object.keys(item.own.labels ?? {}).length > 0;
  const isReal = (item.own.real_values ?? []).map(String).includes(cell);
  const codes = isNumbered ? {} : item.shown.codes;
  const suggested = Object.hasOwn(codes, cell) ? codes[cell] : item.column.type === "numeric" ? cell : "";
  return {
    value: String(number ?? suggested),
    blank: isMissing || (isSuspect && !isReal && number === undefined),
  };
}

/** Answers with the same words share a row, unless their columns code them differently. */
function answerRows() {
  const all = items.flatMap((item) =>
    answersOf(item.column).map(([cell, words]) => ({ item, cell, words, ...proposal(item, cell, words) })),
  );
  const groups = Map.groupBy(all, ({ cell, words, value, blank }) =>
    JSON.stringify([cell, words, value, blank]),
  );
  const rank = ({ value, blank }) => (blank ? 2e9 : typeof asCode(value) === "number" ? Number(value) : 1e9);
  return [...groups.values()]
    .sort(([a], [b]) => rank(a) - rank(b))
    .map((members) => {
      const [{ cell, words, value, blank }] = members;
      const title = cell === words ? words : `${cell} = ${words}`;
      const number = element("input", { value, disabled: blank, ariaLabel: title, oninput: renderEnds });
      const missing = element("input", {
        type: "checkbox",
        checked: blank,
        ariaLabel: `${title} means no answer`,
      });
      missing.onchange = () => ((number.disabled = missing.checked), renderEnds());
      const isSplit = all.filter((other) => other.words === words).length > members.length;
      const where = isSplit && hint(`in ${members.map(({ item }) => item.name.value).join(", ")}`);
      const cells = [
        element("th", { scope: "row" }, title, where),
        element("td", {}, number),
        element("td", {}, missing),
      ];
      return {
        members,
        cell,
        words,
        number,
        missing,
        isProposed: () => number.value === value,
        node: element("tr", {}, ...cells),
      };
    });
}

/** The answers need not reach the ends of their scale, so the ends are never guessed from bare numbers. */
function renderEnds() {
  byId("recode-ends").hidden = byId("recode-ends").disabled = !items.some((item) => item.reverse.checked);
  if (touched.has("low") || touched.has("high")) return;
  const saved = items.map((item) => item.own.reverse).filter(Boolean);
  const given = answers.filter((row) => !row.missing.checked);
  const isUnchanged = answers.every((row) => row.isProposed());
  const endsOf = (item) => {
    const rows = given.filter((row) => row.members.some((member) => member.item === item));
    const points = rows.map((row) => asCode(row.number.value));
    if (item.shown.ends && rows.every((row, i) => item.shown.codes[row.cell] === points[i]))
      return item.shown.ends;
    return points.length > 1 && points.every(Number.isFinite)
      ? [Math.min(...points), Math.max(...points)]
      : null;
  };
  const reversed = items.filter((item) => item.reverse.checked);
  const ends = (isUnchanged && shared(saved)) || shared(reversed.map(endsOf)) || ["", ""];
  [fields.low.value, fields.high.value] = ends;
  if (!isUnchanged) touched.add("ends");
}

function itemRow(stored) {
  const [column, shown] = [known.dataset, known.preview].map(({ columns }) =>
    columns.find((c) => c.name === stored),
  );
  const own = recodingOf(stored);
  const name = element("input", {
    value: own.rename ?? stored,
    required: true,
    ariaLabel: `Name of ${stored}`,
  });
  const reverse = element("input", {
    type: "checkbox",
    checked: !!own.reverse,
    ariaLabel: `Reverse ${stored}`,
    onchange: renderEnds,
  });
  const cells = [
    element("th", { scope: "row" }, stored, hint(column.label)),
    element("td", {}, name),
    element("td", {}, reverse),
  ];
  return { stored, column, shown, own, name, reverse, node: element("tr", {}, ...cells) };
}

const codesWithoutRow = (item) =>
  (item.own.missing_codes ?? []).filter(
    (code) => !answersOf(item.column).some(([cell, words]) => savedFor(item, cell, words).names(code)),
  );

function fillShared(name, values) {
  const value = shared(values);
  fields[name].value = value?.join("; ") ?? "";
  fields[name].placeholder = value ? "" : "They differ, and stay as they are";
}

function offerSuspects() {
  const unexplained = items.flatMap((item) => {
    const explained = [
      ...(item.own.missing_codes ?? []),
      ...(item.own.real_values ?? []),
      ...answersOf(item.column).map(([cell]) => cell),
    ];
    return item.column.likely_missing_codes.filter((code) => !explained.map(String).includes(String(code)));
  });
  const codes = [...new Set(unexplained)];
  const choose = (words, name) =>
    button(
      words,
      () => {
        fields[name].value = [...new Set([...codesIn(fields[name].value), ...codes])].join("; ");
        touched.add(name);
        byId("recode-suspects").replaceChildren();
        fields[name].focus();
      },
      { className: "small" },
    );
  const offer = [
    `Possible missing code: ${codes.join("; ")}.`,
    choose("It means no answer", "missing_codes"),
    choose("It is a real answer", "real_values"),
  ];
  byId("recode-suspects").replaceChildren(...(codes.length ? offer : []));
}

function offerCategories() {
  const [{ own, column, shown }, other] = items;
  const labels = (
    answersOf(column).length ? answersOf(column) : shown.bars.map((bar) => [bar.label, bar.label])
  ).filter(([cell]) => !/ to /.test(cell) || column.type === "text");
  const saved = String(own.reference ?? "");
  if (saved && !labels.some(([cell]) => cell === saved)) labels.push([saved, saved]);
  fields.reference.replaceChildren(
    new Option("Default", ""),
    ...labels.map(([cell, words]) => new Option(words, cell)),
  );
  fields.reference.value = saved;
  fields.reference.closest("label").hidden = Boolean(other) || !labels.length;
  fields.split.checked = own.split?.length > 0;
  fields.split.closest("label").hidden =
    Boolean(other) || !(fields.split.checked || column.levels?.some((level) => /[,;|]/.test(level)));
}

export const editRecoding = reporting("data-problem", async (storedNames) => {
  known.preview ??= await previewOf(recoding());
  touched.clear();
  items = storedNames.map(itemRow);
  answers = answerRows();
  const isBattery = items.length > 1;
  const ordinal = shared(items.map((item) => Boolean(item.own.ordinal)));
  const scales = new Set(
    items.flatMap(({ shown }) => (shown.scales.length > 1 && !shown.range ? shown.scales : [])),
  );
  byId("recode-heading").textContent =
    `Recode ${isBattery ? counted(items.length, "column") : items[0].name.value}`;
  byId("recode-items").replaceChildren(...items.map((item) => item.node));
  byId("recode-answers").replaceChildren(...answers.map((row) => row.node));
  byId("recode-answers").closest("fieldset").hidden = !answers.length;
  byId("recode-doubt").textContent = scales.size
    ? `These answers fit more than one scale (${[...scales].join(", ")}). Check the numbers against your questionnaire.`
    : "";
  byId("erase-column").textContent = isBattery ? "Erase these columns" : "Erase this column";
  fields.stem.value = "";
  fields.stem.closest("label").hidden = !isBattery;
  Object.assign(fields.ordinal, { checked: Boolean(ordinal), indeterminate: ordinal === undefined });
  fillShared("missing_codes", items.map(codesWithoutRow));
  fillShared(
    "real_values",
    items.map((item) => item.own.real_values ?? []),
  );
  offerSuspects();
  offerCategories();
  renderEnds();
  tell("recode-problem", null);
  byId("recode-dialog").showModal();
});

/** A column's missing codes and label map, from the rows of its answers. */
function numbering(item) {
  const rows = answers.filter((row) => row.members.some((member) => member.item === item));
  const given = rows.filter((row) => !row.missing.checked);
  const isNumeric = item.column.type === "numeric";
  const changed = given.filter(
    ({ number, cell }) => number.value.trim() && !(isNumeric && number.value.trim() === cell),
  );
  const unseen = Object.entries(item.own.labels ?? {}).filter(
    ([label]) => !rows.some(({ cell, words }) => savedFor(item, cell, words).names(label)),
  );
  const suspects = item.column.likely_missing_codes;
  return {
    labels: Object.fromEntries([
      ...unseen,
      ...changed.map(({ cell, number }) => [cell, asCode(number.value.trim())]),
    ]),
    blanks: rows.filter((row) => row.missing.checked).map(({ cell }) => (isNumeric ? Number(cell) : cell)),
    real: isNumeric ? given.map(({ cell }) => Number(cell)).filter((code) => suspects.includes(code)) : [],
  };
}

function choicesOf({ levels = [] }, blanks) {
  const parts = (levels ?? [])
    .filter((level) => !blanks.includes(level))
    .flatMap((level) => level.split(/[,;|]/));
  return [...new Set(parts.map((part) => part.trim()).filter(Boolean))].sort().map(asCode);
}

function recodingFrom(item) {
  const { own, column, stored } = item;
  const { labels, blanks, real } = numbering(item);
  const typed = (name, saved) => (touched.has(name) ? codesIn(fields[name].value) : (saved ?? []));
  const [codes, realValues] = [
    typed("missing_codes", codesWithoutRow(item)),
    typed("real_values", own.real_values),
  ];
  const stray = [...(column.type === "numeric" ? codes : []), ...realValues].find(
    (code) => typeof code !== "number",
  );
  if (stray) throw new Error(`'${stray}' is not a number. Separate codes with semicolons.`);
  const comma = Object.values(labels).find((value) => /^-?\d+,\d+$/.test(value));
  if (comma) throw new Error(`Write '${comma}' with a decimal point.`);
  const hasNewEnds = !own.reverse || ["low", "high", "ends"].some((name) => touched.has(name));
  const ends = hasNewEnds ? [fields.low.valueAsNumber, fields.high.valueAsNumber] : own.reverse;
  if (item.reverse.checked && !(ends[0] < ends[1]))
    throw new Error("Give the scale's lowest point first, then its highest.");
  const name = item.name.value.trim();
  const split = touched.has("split") ? (fields.split.checked ? choicesOf(column, blanks) : []) : own.split;
  const reference = fields.reference.value;
  return {
    rename: name === stored ? null : name,
    missing_codes: [...new Set([...codes, ...blanks])],
    real_values: [...new Set([...realValues, ...real])].filter((code) => !blanks.includes(code)),
    labels,
    reverse: item.reverse.checked ? ends : null,
    ordinal: touched.has("ordinal") ? fields.ordinal.checked : Boolean(own.ordinal),
    reference: touched.has("reference")
      ? reference
        ? (labels[reference] ?? asCode(reference))
        : null
      : own.reference,
    split,
  };
}

async function save() {
  const columns = Object.fromEntries(items.map((item) => [item.stored, recodingFrom(item)]));
  const rules = { ...recoding(), columns: { ...recoding().columns, ...columns } };
  const [before, after] = [namer(), namer(rules)];
  const names = known.dataset.columns.map((column) => after(column.name));
  const taken = names.find((name, i) => !name || names.indexOf(name) < i);
  if (taken !== undefined) throw new Error(`Give each column a name of its own. '${taken}' cannot be one.`);
  const { columns: shown } = await previewOf(rules);
  // A code that is still unexplained stays flagged in the table, and need not be settled now.
  const refused = shown.find(
    ({ name, problem }) =>
      Object.hasOwn(columns, name) && problem && problem.code !== "undeclared_missing_code",
  );
  if (refused) throw new Error(refused.problem.detail);
  const changes = new Map(
    items.map(({ stored }) => [before(stored), after(stored)]).filter(([a, b]) => a !== b),
  );
  await saveRecoding({ columns }, () => {
    byId("recode-dialog").close();
    for (const model of [state.analysis, ...state.analysis.rivals]) model.text = renamed(model.text, changes);
    state.analysis.safeText = renamed(state.analysis.safeText, changes);
  });
}

async function erase() {
  const names = items.map((item) => item.stored);
  if (!confirm(`Erase ${names.join(", ")} from this dataset and all its versions? This cannot be undone.`))
    return;
  for (const name of names) {
    const dataset = await read(`${pathOf()}/columns/${encodeURIComponent(name)}`, { method: "DELETE" });
    update(() => {
      delete state.override.columns[name];
      setDataset(dataset);
    });
  }
  byId("recode-dialog").close();
  byId("other-data").focus();
}

offerFixes(({ message, code }) => {
  if (!message.includes("prepare.") && code !== "unmapped_labels") return [];
  const nameOf = namer();
  const named = known.dataset?.columns
    .map((column) => column.name)
    .filter((name) => message.includes(`'${nameOf(name)}'`));
  if (!named?.length) return [];
  return [
    [
      `Recode ${named.length > 1 ? `these ${named.length} columns` : nameOf(named[0])}`,
      () => editRecoding(named),
    ],
  ];
});

form.addEventListener("input", ({ target }) => touched.add(target.name));
fields.stem.oninput = () => {
  const stem = fields.stem.value.trim();
  const joined = /\d$/.test(stem) ? `${stem}_` : stem;
  items.forEach(
    (item, i) => (item.name.value = stem ? `${joined}${i + 1}` : (item.own.rename ?? item.stored)),
  );
};
byId("erase-column").onclick = reporting("recode-problem", erase);
onSubmit(form, "recode-problem", save);
