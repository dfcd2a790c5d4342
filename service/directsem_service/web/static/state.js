// The analysis being put together. Views render it and change it only through `update`, which also saves it.

import { keyHasChanged } from "./api.js";

/** `values` are the controls' raw contents. `safeText` is the text as it was last loaded or run. */
export const blankSheet = () => ({ text: "", safeText: "", values: {}, rivals: [], isExample: false });

/** A study and an analysis of data have a sheet each, so that neither inherits the other's options. */
export const blank = () => ({
  kind: "fit",
  analysis: blankSheet(),
  study: blankSheet(),
  datasetId: null,
  /** Where a job that is being rerun was recoded otherwise than its dataset is now. */
  override: { columns: {}, filters: null },
});

export const state = { ...blank(), ...JSON.parse(sessionStorage.analysis ?? "{}") };

/** What the server says of the state. It is asked for again, and so is not saved. */
export const known = { dataset: null, preview: null, check: null };

const views = [];

export const onChange = (view) => views.push(view);

export function update(change = () => {}) {
  change();
  if (!keyHasChanged()) sessionStorage.analysis = JSON.stringify(state);
  for (const view of views) view();
}

/** Renders only when one of the `inputs` has changed. Objects in `known` are compared by identity. */
export function watch(inputs, view) {
  let last = [];
  onChange(() => {
    const now = inputs();
    if (now.length === last.length && now.every((input, i) => input === last[i])) return;
    last = now;
    view();
  });
}

export const isStudy = (draft = state) => draft.kind === "simulate";
export const sheet = (draft = state) => (isStudy(draft) ? draft.study : draft.analysis);

const textsOf = ({ text, rivals }) => [text, ...rivals.map((rival) => rival.text)].join("\n").trim();
export const isUnsent = (own) => Boolean(textsOf(own)) && textsOf(own) !== own.safeText;
export const markSafe = (own) => (own.safeText = textsOf(own));

/** Asks before work that exists nowhere else is replaced. */
export const mayReplace = (own) =>
  !isUnsent(own) || confirm("The model that you were writing has not been run. Replace it?");

/** The recoding in force, by stored name. */
export function recoding({ override } = state, dataset = known.dataset) {
  return {
    columns: { ...dataset?.recoding.columns, ...override.columns },
    filters: override.filters ?? dataset?.recoding.filters ?? [],
  };
}

export const recodingOf = (stored, { columns } = recoding()) =>
  Object.hasOwn(columns, stored) ? columns[stored] : {};

/** Gives a function from a column's stored name to its name in the model. */
export function namer(rules = recoding()) {
  return (stored) => recodingOf(stored, rules).rename ?? stored;
}

export const indicatorsOf = (name, { split = [] }) => split.map((choice) => `${name}_${choice}`);

/** Every name that a model may use, with its question. */
export function variables() {
  const rules = recoding();
  const plausible = state.analysis.values.plausible_values?.match(/^.+(?=:)/gm) ?? [];
  const stored = (known.dataset?.columns ?? []).flatMap(({ name: stored, label }) => {
    const own = recodingOf(stored, rules);
    const name = own.rename ?? stored;
    const question = label ?? (own.rename ? stored : null);
    return [name, ...indicatorsOf(name, own)].map((each) => ({ name: each, question }));
  });
  return [...stored, ...plausible.map((name) => ({ name: name.trim(), question: "plausible values" }))];
}

/** Runs of two or more items whose names share a stem, each as its stem and its columns' stored names. */
export function batteries() {
  const isItem = (column) => column.battery && (column.range || column.scales.length || column.bars.length);
  const groups = Map.groupBy((known.preview?.columns ?? []).filter(isItem), (column) => column.battery);
  return [...groups]
    .filter(([, columns]) => columns.length > 1)
    .map(([stem, columns]) => ({
      stem: stem.replace(/[_.\s]+$/, "") || stem,
      items: columns.map((c) => c.name),
    }));
}

addEventListener("beforeunload", (event) => {
  if (!keyHasChanged() && [state.analysis, state.study].some(isUnsent)) event.preventDefault();
});
