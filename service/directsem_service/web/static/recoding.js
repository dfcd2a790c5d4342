// The part of a request's `prepare` that is set column by column.

import { byId, element, onSubmit } from "./dom.js";

const FIELDS = ["missing_codes", "real_values", "labels", "reverse"];
const form = byId("recode-form");

/** By a column's stored name: its `rename` and its entry in each of FIELDS. */
let recodes = new Map();
let save = () => {};

export const nameOf = (stored) => recodes.get(stored)?.rename ?? stored;

const isByColumn = (value) =>
  !Array.isArray(value) && Object.values(value).every((entry) => entry && typeof entry === "object");

/** Takes over what is given by column, and returns the rest. */
export function load({ rename = {}, ...others }) {
  recodes = new Map(Object.entries(rename).map(([stored, name]) => [stored, { rename: name }]));
  const storedNames = new Map(Object.entries(rename).map(([stored, name]) => [name, stored]));
  for (const field of FIELDS.filter((field) => others[field] && isByColumn(others[field]))) {
    for (const [name, entry] of Object.entries(others[field])) {
      const stored = storedNames.get(name) ?? name;
      recodes.set(stored, { ...recodes.get(stored), [field]: entry });
    }
    delete others[field];
  }
  return others;
}

/** The server refuses options for columns that are not in use, so those stay here until they are. */
export function prepare(used) {
  const inUse = (name) => !used || used.includes(name);
  const entries = (field) => [...recodes].filter(([, recode]) => recode[field]);
  const renamed = entries("rename").filter(([stored, { rename }]) => inUse(rename) || inUse(stored));
  const fields = FIELDS.map((field) => [
    field,
    entries(field)
      .map(([stored, recode]) => [nameOf(stored), recode[field]])
      .filter(([name]) => inUse(name)),
  ]);
  fields.unshift(["rename", renamed.map(([stored, { rename }]) => [stored, rename])]);
  const given = fields
    .filter(([, pairs]) => pairs.length)
    .map(([field, pairs]) => [field, Object.fromEntries(pairs)]);
  return given.length ? Object.fromEntries(given) : undefined;
}

export function summary(stored) {
  const { rename, missing_codes, real_values, labels, reverse } = recodes.get(stored) ?? {};
  const parts = [
    rename && `called ${rename}`,
    missing_codes && `${missing_codes.join("; ")} missing`,
    real_values && `${real_values.join("; ")} real`,
    labels && "labels mapped",
    reverse && `reversed on ${reverse.join(" to ")}`,
  ];
  return parts.filter(Boolean).join(", ");
}

export function unexplainedCodes({ name, likely_missing_codes }) {
  const { missing_codes = [], real_values = [], labels = {} } = recodes.get(name) ?? {};
  const explained = [...missing_codes, ...real_values, ...Object.keys(labels)].map(String);
  return likely_missing_codes.filter((code) => !explained.includes(String(code)));
}

const asCode = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);

function codesIn(field) {
  const codes = form.elements[field].value
    .split(";")
    .map((code) => code.trim())
    .filter(Boolean)
    .map(asCode);
  return codes.length ? codes : undefined;
}

function showEnds() {
  byId("recode-ends").hidden = byId("recode-ends").disabled = !form.elements.reverse.checked;
}

/** Opens the dialog for one column. `names` are the present names of all columns. */
export function edit(column, names, saved) {
  const recode = recodes.get(column.name) ?? {};
  const { rename, missing_codes, real_values, reverse, low, high } = form.elements;
  const labels = new Map(Object.entries(recode.labels ?? {}));
  const known = new Map(Object.entries(column.scale?.codes ?? {}));
  const levels = column.level_count <= column.levels?.length ? column.levels : [];
  const inputs = levels.map((level) =>
    element("input", { value: labels.get(level) ?? "", placeholder: known.get(level) ?? "" }),
  );
  const suspects = unexplainedCodes(column);
  byId("recode-heading").textContent = `Recode ${column.name}`;
  byId("recode-label").textContent = column.label ?? "";
  byId("recode-suspects").textContent = suspects.length
    ? `Possible missing code: ${suspects.join("; ")}. Enter it in one of the two fields above.`
    : "";
  byId("recode-problem").textContent = "";
  byId("recode-labels").hidden = !levels.length;
  byId("recode-labels").lastElementChild.replaceChildren(
    ...levels.map((level, i) => element("label", {}, level, inputs[i])),
  );
  rename.value = nameOf(column.name);
  missing_codes.value = recode.missing_codes?.join("; ") ?? "";
  real_values.value = recode.real_values?.join("; ") ?? "";
  reverse.checked = Boolean(recode.reverse);
  // The answers need not reach the ends of their scale, so the ends are never guessed from them.
  [low.value, high.value] = recode.reverse ?? ["", ""];
  showEnds();

  save = () => {
    const name = rename.value.trim();
    if (name !== nameOf(column.name) && (!name || names.includes(name)))
      throw new Error("Give it a name that no other column has.");
    if (codesIn("real_values")?.some((code) => typeof code !== "number"))
      throw new Error("Answers that look like codes must be numbers, separated by semicolons.");
    const stray =
      column.type === "numeric" &&
      codesIn("missing_codes")?.find(
        (code) => typeof code !== "number" && !Object.values(column.value_labels ?? {}).includes(code),
      );
    if (stray)
      throw new Error(
        `This column holds numbers, and '${stray}' is not one. Separate codes with semicolons.`,
      );
    levels.forEach((level, i) => {
      const text = inputs[i].value.trim();
      // A label that a request maps to null has no text to show, and stays as it is.
      if (text) labels.set(level, asCode(text));
      else if (labels.get(level) !== null) labels.delete(level);
    });
    recodes.set(column.name, {
      rename: name === column.name ? undefined : name,
      missing_codes: codesIn("missing_codes"),
      real_values: codesIn("real_values"),
      labels: labels.size ? Object.fromEntries(labels) : undefined,
      reverse: reverse.checked ? [low.valueAsNumber, high.valueAsNumber] : undefined,
    });
    byId("recode-dialog").close();
    saved();
  };
  byId("recode-dialog").showModal();
}

form.elements.reverse.onchange = showEnds;
onSubmit(form, "recode-problem", () => save());
