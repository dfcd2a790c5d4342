// From the state to a request, and back.

import { read } from "./api.js";
import { CONTROLS } from "./controls.js";
import { blankSheet, indicatorsOf, isStudy, markSafe, namer, recoding, recodingOf, sheet } from "./state.js";
import { hasProduct, modelOf, textOf, wordsIn } from "./syntax.js";

/** The server refuses recoding for a column that is not in use, and these also for one outside the model. */
const ANSWER_STEPS = ["real_values", "reverse", "reference"];
const STEPS = ["missing_codes", "split", "labels", ...ANSWER_STEPS];
const MEANING = ["model_type", "scaling", "orthogonal"];

const isObject = (value) => Boolean(value) && typeof value === "object" && !Array.isArray(value);
const isSet = (value) =>
  value !== undefined && value !== null && (typeof value !== "object" || Object.keys(value).length > 0);
const withoutUnset = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => isSet(value)));
const isFilled = (raw) => (typeof raw === "string" ? raw.trim() : (raw ?? "")).length > 0;

/** Both sets of fields. Neither silently overrides the other. */
function merged(first, second) {
  const all = new Map(Object.entries(first));
  for (const [name, value] of Object.entries(second)) {
    if (all.has(name) && !(isObject(value) && isObject(all.get(name))))
      throw new Error(`${name} is set twice. Remove it from the JSON under More options.`);
    all.set(name, all.has(name) ? merged(all.get(name), value) : value);
  }
  return Object.fromEntries(all);
}

export const takesSeveral = (draft) => ["compare", "simulate"].includes(draft.kind);

/** What decides whether a control applies. */
export function context(draft, dataset) {
  const { values, text, rivals } = sheet(draft);
  const rules = recoding(draft, dataset);
  const isMarked = !isStudy(draft) && Object.values(rules.columns).some((own) => own.ordinal);
  const chosen = takesSeveral(draft) ? (values.estimators ?? []) : [values.estimator ?? ""];
  const mayBeOrdinal =
    !isStudy(draft) || ["likert.categories", "likert.thresholds"].some((p) => isFilled(values[p]));
  return {
    kind: draft.kind,
    raw: (path) => values[path] ?? "",
    has: (path) => isFilled(values[path]),
    // A test of invariance has its estimator from its items.
    estimators: chosen.length && draft.kind !== "invariance" ? chosen : [""],
    hasProduct: [text, ...rivals.map((rival) => rival.text)].some(hasProduct),
    namesGroups: /^\s*group\s*:|\bc\(/m.test(text),
    names: dataset?.columns.map(({ name }) => namer(rules)(name)) ?? [],
    isMarked,
    mayBeOrdinal,
    hasOrdinal: mayBeOrdinal && (values.items === "ordinal" || (isMarked && values.items !== "continuous")),
    nameOf: namer(rules),
  };
}

function valueOf({ path, label, type }, situation) {
  try {
    return type.read(situation.raw(path), situation);
  } catch (error) {
    throw Object.assign(new Error(`${label}: ${error.message}`), { control: path });
  }
}

function optionsOf(situation, controls = CONTROLS) {
  return controls
    .filter((control) => control.when(situation) && situation.has(control.path))
    .map((control) =>
      control.path.split(".").reduceRight((v, key) => ({ [key]: v }), valueOf(control, situation)),
    )
    .reduce(merged, {});
}

function jsonOf({ values }) {
  const refusal = (reason) =>
    Object.assign(new Error(`The JSON under More options ${reason}`), { control: "json" });
  let fields;
  try {
    fields = JSON.parse(values.json?.trim() || "{}");
  } catch (error) {
    throw refusal(`is not valid: ${error.message}`);
  }
  if (!isObject(fields)) throw refusal("must be an object in braces.");
  return fields;
}

/** The body of a check or a diagram, with the options that change what the text means. */
export function checkBody(draft, text = sheet(draft).text) {
  const paths = isStudy(draft) ? ["standardized"] : MEANING;
  const options = optionsOf(
    context(draft, null),
    CONTROLS.filter(({ path }) => paths.includes(path)),
  );
  return { model: modelOf(text), ...options, ...(isStudy(draft) && { population: true }) };
}

/** What "all items" means: the factors' indicators, or in a model without factors its outcomes. */
export function itemsIn({ parameters, observed, latent }) {
  const named = parameters.map(({ lhs, op, rhs }) =>
    latent.length ? op === "=~" && rhs : op === "~" && lhs,
  );
  return observed.filter((name) => named.includes(name));
}

/** The variables of the draft's models, and the items among them. */
async function variablesOf(draft, dataset) {
  const { text, rivals } = sheet(draft);
  const nameOf = namer(recoding(draft, dataset));
  const explained = [text, ...(draft.kind === "models" ? rivals.map((rival) => rival.text) : [])].map(
    async (own) => {
      try {
        const check = await read("models/check", { json: checkBody(draft, own) });
        return { observed: check.observed, items: itemsIn(check) };
      } catch (error) {
        if (error.status !== 422) throw error;
        // The check knows neither groups nor ordinal items, so only the submission may refuse the model.
        const columns = dataset?.columns.map((column) => nameOf(column.name)) ?? [];
        const measured = wordsIn(own.match(/=~.*/g)?.join("\n") ?? "");
        const observed = columns.filter((name) => wordsIn(own).includes(name));
        return { observed, items: observed.filter((name) => measured.includes(name)) };
      }
    },
  );
  const all = await Promise.all(explained);
  return {
    observed: [...new Set(all.flatMap((e) => e.observed))],
    items: [...new Set(all.flatMap((e) => e.items))],
  };
}

/** The names that a request uses as answers, and all that it uses. */
function namesIn(fields, observed, filters) {
  const instruments = isObject(fields.instruments) ? Object.values(fields.instruments).flat() : [];
  const plausible = Object.values(fields.plausible_values ?? {}).flat();
  const answers = [...observed, ...(fields.auxiliary ?? []), ...instruments, ...plausible];
  const chosen = CONTROLS.filter(({ type }) => type.isColumn).flatMap(({ path }) => at(fields, path) ?? []);
  return {
    answers: new Set(answers),
    used: new Set([...answers, ...chosen, ...filters.map((f) => f.column)]),
  };
}

function prepareOf(rules, fields, observed) {
  const nameOf = namer(rules);
  const filters = rules.filters.map((rule) => withoutUnset({ ...rule, column: nameOf(rule.column) }));
  const { answers, used } = namesIn(fields, observed, [...filters, ...(fields.prepare?.filters ?? [])]);
  const columns = Object.entries(rules.columns).map(([stored, own]) => {
    const isSplit = indicatorsOf(nameOf(stored), own).some((name) => used.has(name));
    return { stored, own, name: nameOf(stored), isSplit, isUsed: isSplit || used.has(nameOf(stored)) };
  });
  const applies = (step, { name, isSplit, isUsed }) =>
    step === "split" ? isSplit : ANSWER_STEPS.includes(step) ? answers.has(name) : isUsed;
  const steps = STEPS.map((step) => [
    step,
    Object.fromEntries(
      columns.filter((c) => isSet(c.own[step]) && applies(step, c)).map((c) => [c.name, c.own[step]]),
    ),
  ]);
  const renamed = columns.filter(({ stored, own, isUsed }) => own.rename && (isUsed || used.has(stored)));
  const rename = Object.fromEntries(renamed.map(({ stored, name }) => [stored, name]));
  return withoutUnset({ rename, ...Object.fromEntries(steps), filters });
}

function modelsOf(draft) {
  const { text, rivals, values } = sheet(draft);
  if (!text.trim()) throw new Error("Write a model first.");
  if (draft.kind !== "models") return { [isStudy(draft) ? "population" : "model"]: modelOf(text) };
  if (!rivals.length || rivals.some((rival) => !rival.text.trim()))
    throw new Error("Write each model to compare with in step 2, under the first one.");
  const named = [{ name: values.firstName, text }, ...rivals].map(({ name, text }, i) => [
    name?.trim() || `Model ${i + 1}`,
    modelOf(text),
  ]);
  if (new Set(named.map(([name]) => name)).size < named.length)
    throw new Error("Give each model its own name.");
  if (named.some(([name]) => /^\d+$/.test(name))) throw new Error("A model's name needs a letter.");
  return { models: Object.fromEntries(named) };
}

/** The body for `POST /v1/jobs`. */
export async function requestOf(draft, dataset) {
  const situation = context(draft, dataset);
  const { values } = sheet(draft);
  const chosen = situation.estimators.filter(Boolean);
  const own = {
    kind: draft.kind === "models" ? "compare" : draft.kind,
    ...modelsOf(draft),
    ...withoutUnset(takesSeveral(draft) ? { estimators: chosen } : { estimator: chosen[0] }),
    ...optionsOf(situation),
  };
  const fields = merged(own, jsonOf(sheet(draft)));
  if (draft.kind === "compare" && !(fields.estimators?.length > 1))
    throw new Error("Tick two or more estimators to compare.");
  if (draft.kind === "invariance" && !fields.group && !fields.waves)
    throw Object.assign(new Error("Choose the groups to compare, or list the factors of each wave."), {
      control: "group",
    });
  if (fields.moments || fields.data) return fields;
  if (!isStudy(draft) && !dataset) throw new Error("Choose a file or an example first.");
  const { observed, items } = await variablesOf(draft, dataset);
  const rules = recoding(draft, dataset);
  const marked = Object.keys(rules.columns).filter(
    (stored) => !isStudy(draft) && rules.columns[stored].ordinal,
  );
  const wanted = [...marked.map(situation.nameOf), ...(values.items === "ordinal" ? items : [])];
  const ordinal = situation.hasOrdinal ? observed.filter((name) => wanted.includes(name)) : [];
  const data = isStudy(draft) ? {} : { prepare: prepareOf(rules, fields, observed), dataset_id: dataset.id };
  return merged(fields, withoutUnset({ ordinal, ...data }));
}

const at = (object, path) => path.split(".").reduce((inner, key) => inner?.[key], object);

function remove(object, path) {
  const [outer, inner] = path.split(".");
  if (inner) delete object[outer][inner];
  if (!inner || !isSet(object[outer])) delete object[outer];
}

/** Takes from `rest` what is given column by column, and gives it as a recoding. */
function takeRecoding(rest, storedAs) {
  const columns = new Map();
  const put = (name, step, value) =>
    columns.set(storedAs(name), { ...columns.get(storedAs(name)), [step]: value });
  const { rename = {}, filters = [], ...steps } = rest.prepare ?? {};
  for (const name of Object.values(rename)) put(name, "rename", name);
  for (const name of rest.ordinal ?? []) put(name, "ordinal", true);
  for (const step of STEPS.filter((step) => isObject(steps[step]))) {
    if (step === "labels" && !Object.values(steps.labels).every(isObject)) continue;
    for (const [name, value] of Object.entries(steps[step])) put(name, step, value);
    delete steps[step];
  }
  delete rest.ordinal;
  delete rest.prepare;
  if (isSet(steps)) rest.prepare = steps;
  return {
    columns: Object.fromEntries(columns),
    filters: filters.map((rule) => ({ ...rule, column: storedAs(rule.column) })),
  };
}

const sorted = (_, value) => (isObject(value) ? Object.entries(withoutUnset(value)).sort() : value);
const sameRule = ({ ordinal, op, ...rest }) =>
  JSON.stringify({ ...rest, ordinal: !!ordinal, op: op ?? "==" }, sorted);

/** Of a job's recoding, what the dataset's own would not give for the columns that the job used. */
async function overrideOf(draft, given, fields, dataset) {
  const kept = dataset.recoding;
  const asRun = { ...draft, override: given };
  const nameOf = namer(given);
  const { observed } = await variablesOf(asRun, { ...dataset, recoding: { columns: {}, filters: [] } });
  const { answers, used } = namesIn(fields, observed, fields.prepare?.filters ?? []);
  const differing = dataset.columns.flatMap(({ name: stored }) => {
    const [own, usual] = [given, kept].map((rules) => recodingOf(stored, rules));
    // A name that the job gave to one column cannot be another's too.
    if (!isSet(own) && !used.has(stored))
      return used.has(usual.rename) ? [[stored, { ...usual, rename: null }]] : [];
    const unsent = [
      ...(answers.has(nameOf(stored)) ? [] : [...ANSWER_STEPS, "ordinal"]),
      ...(own.split ? [] : ["split"]),
    ];
    const whole = { ...Object.fromEntries(unsent.map((step) => [step, usual[step]])), ...own };
    return sameRule(whole) === sameRule(usual) ? [] : [[stored, whole]];
  });
  const isSame = String(given.filters.map(sameRule)) === String(kept.filters.map(sameRule));
  return { columns: Object.fromEntries(differing), filters: isSame ? null : given.filters };
}

function takeModels(rest, kind) {
  const field = { models: "models", simulate: "population" }[kind] ?? "model";
  const named = kind === "models" ? Object.entries(rest.models) : [["", rest[field] ?? ""]];
  const [first, ...rivals] = named.map(([name, model]) => ({ name, text: textOf(model) }));
  delete rest[field];
  return { ...blankSheet(), text: first.text, rivals, values: { firstName: first.name } };
}

function takeEstimators(rest, draft) {
  const { values } = sheet(draft);
  const listed = rest.estimators ?? (rest.estimator ? [rest.estimator] : []);
  const isPlain =
    listed.every((entry) => typeof entry === "string") && new Set(listed).size === listed.length;
  if (!isPlain || draft.kind === "invariance" || (rest.estimators && !takesSeveral(draft))) return;
  Object.assign(values, takesSeveral(draft) ? { estimators: listed } : { estimator: listed[0] });
  delete rest[rest.estimators ? "estimators" : "estimator"];
}

/** Whatever no control can hold stays as JSON, so that a rerun loses nothing. */
function takeOptions(rest, draft, dataset, storedAs) {
  const { values } = sheet(draft);
  const given = CONTROLS.filter(({ path }) => isSet(at(rest, path)));
  for (const { path, type } of given) values[path] = type.show(at(rest, path), { storedAs });
  const situation = context(draft, dataset);
  for (const { path, when } of given) {
    if (when(situation) && situation.has(path)) remove(rest, path);
    else delete values[path];
  }
  values.json = isSet(rest) ? JSON.stringify(rest, null, 2) : "";
}

/** The part of the state that would send this request again. Without its dataset, its recoding is dropped. */
export async function draftOf({ kind: asked = "fit", ...fields }, dataset) {
  const rest = structuredClone(
    Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null)),
  );
  const kind = rest.models ? "models" : asked;
  const own = takeModels(rest, kind);
  const draft = {
    kind,
    [kind === "simulate" ? "study" : "analysis"]: own,
    override: { columns: {}, filters: null },
  };
  const stored = new Map(Object.entries(rest.prepare?.rename ?? {}).map(([old, name]) => [name, old]));
  const storedAs = (name) => stored.get(name) ?? name;
  markSafe(own);
  takeEstimators(rest, draft);
  if (kind === "simulate") {
    takeOptions(rest, draft, null, storedAs);
    return { kind, study: own };
  }
  const given = takeRecoding(rest, storedAs);
  if (!dataset) delete rest.prepare;
  takeOptions(rest, { ...draft, override: given }, null, storedAs);
  if (dataset) draft.override = await overrideOf(draft, given, fields, dataset);
  return { ...draft, datasetId: dataset?.id ?? null };
}

/** Removes any recoding from a sheet's JSON, since it was meant for other data. */
export function dropPrepare(own) {
  if (!own.values.json?.includes('"prepare"')) return;
  const { prepare, ...rest } = jsonOf(own);
  own.values.json = isSet(rest) ? JSON.stringify(rest, null, 2) : "";
}
