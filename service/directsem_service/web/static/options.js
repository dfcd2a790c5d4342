// The view of the kind of job, the estimator and the other options.

import { CONTROLS } from "./controls.js";
import { byId, element, setValue } from "./dom.js";
import { additionIn, inPageWords, offerFixes, settingsIn } from "./messages.js";
import { context, itemsIn, takesSeveral } from "./request.js";
import { isStudy, known, namer, onChange, recoding, sheet, state, update } from "./state.js";

const form = byId("options");
const estimators = [...form.elements.estimator];
const set = (path, raw) => update(() => (sheet().values[path] = raw));

/** Keeps the order of ticking, since the first estimator is the one that others are compared with. */
const toggled = (list = [], { value, checked }) => [
  ...list.filter((own) => own !== value),
  ...(checked ? [value] : []),
];

function tickView({ path, label, type }) {
  const boxes = type.choices.map(([value]) =>
    element("input", {
      type: "checkbox",
      name: path,
      value,
      onchange: ({ target }) => set(path, toggled(sheet().values[path], target)),
    }),
  );
  const labels = type.choices.map(([, words], i) =>
    element("label", { className: "tick" }, boxes[i], ` ${words}`),
  );
  return {
    node: element("fieldset", { className: "ticks" }, element("legend", {}, label), ...labels),
    render: (raw) => boxes.forEach((box) => (box.checked = raw.includes(box.value))),
    words: (raw) =>
      type.choices
        .filter(([value]) => raw.includes(value))
        .map(([, words]) => words)
        .join(", "),
  };
}

/** A chosen column stays chosen even if the data lack it, so that the analysis is not quietly another. */
function columnChoices(chosen, several) {
  const nameOf = namer();
  const present = known.dataset?.columns.map((column) => column.name) ?? [];
  const absent = chosen.filter((name) => name && !present.includes(name));
  return [
    ...(several ? [] : [["", "None"]]),
    ...present.map((name) => [name, nameOf(name)]),
    ...absent.map((name) => [name, `${name} (not in the data)`]),
  ];
}

function fieldView({ path, label, type }) {
  const input = element(type.tag, { name: path, id: `option-${path}`, ...type.properties });
  const chosen = () => [...input.selectedOptions];
  input.oninput = () => set(path, input.multiple ? chosen().map((option) => option.value) : input.value);
  let offered = "";
  function render(raw) {
    if (type.tag !== "select") return setValue(input, raw);
    const values = [raw].flat();
    const choices = type.choices ?? columnChoices(values, input.multiple);
    if (offered !== (offered = JSON.stringify(choices)))
      input.replaceChildren(...choices.map(([value, words]) => new Option(words, value)));
    for (const option of input.options) option.selected = values.includes(option.value);
  }
  return {
    node: element("div", {}, element("label", { htmlFor: input.id }, label), input),
    render,
    words: (raw) =>
      (type.tag === "select"
        ? chosen()
            .map((option) => option.text)
            .join(", ")
        : raw
      ).slice(0, 40),
  };
}

const views = CONTROLS.map((control) => ({
  ...control,
  ...(control.type.tag === "ticks" ? tickView : fieldView)(control),
}));
const sections = [...Map.groupBy(views, (view) => view.section)].map(([title, own]) => {
  const legend = element("legend", { className: title === "Basics" ? "unseen" : "" }, title);
  const node = element("fieldset", { className: "fields" }, legend, ...own.map((view) => view.node));
  byId(["Basics", "Groups"].includes(title) ? "main-options" : "more-options").append(node);
  return { node, own };
});

function renderEstimators(situation) {
  const { check } = known;
  const refusals = check?.estimators.length && !isStudy() ? { ...check.refusals } : {};
  // The check takes every item as continuous. So with ordinal ones, DWLS can do what it says that ML can.
  if (situation.hasOrdinal && !refusals.ml)
    Object.assign(refusals, { ml: "It takes no ordinal items.", dwls: "" });
  byId("estimators").hidden = state.kind === "invariance";
  byId("automatic").hidden = takesSeveral(state);
  for (const input of estimators) {
    input.type = takesSeveral(state) ? "checkbox" : "radio";
    input.checked = situation.estimators.includes(input.value);
    const isFirst = situation.estimators.length > 1 && situation.estimators[0] === input.value;
    input.closest("label").querySelector("small").textContent = inPageWords(
      refusals[input.value] || (isFirst ? "The others are compared with this one." : ""),
    );
  }
}

function renderItems(situation) {
  const items = situation.raw("items");
  byId("items").hidden = !situation.mayBeOrdinal;
  byId("all-ordinal").checked = items === "ordinal";
  byId("all-continuous").checked = items === "continuous";
  byId("all-continuous").closest("label").hidden = !situation.isMarked;
  const marked = Object.entries(isStudy() ? {} : recoding().columns).filter(([, own]) => own.ordinal);
  const wanted = marked.map(([stored]) => situation.nameOf(stored));
  if (known.check && items === "ordinal") wanted.push(...itemsIn(known.check));
  const ordinal =
    (situation.hasOrdinal && known.check?.observed.filter((name) => wanted.includes(name))) || [];
  byId("ordinal-items").textContent = ordinal.length ? `Ordinal: ${ordinal.join(", ")}` : "";
}

onChange(() => {
  const situation = context(state, known.dataset);
  form.elements.kind.value = state.kind;
  renderEstimators(situation);
  renderItems(situation);
  for (const view of views) {
    view.node.hidden = !view.when(situation);
    view.render(situation.raw(view.path));
  }
  for (const { node, own } of sections) node.hidden = own.every((view) => view.node.hidden);
  setValue(form.elements.json, situation.raw("json"));
  const folded = views.filter(
    ({ node, path }) => byId("more").contains(node) && !node.hidden && situation.has(path),
  );
  const words = folded.map(({ label, path, words }) => `${label}: ${words(situation.raw(path))}`);
  if (situation.has("json")) words.push("further fields as JSON");
  byId("more-set").textContent = words.length ? `(${words.join("; ")})` : "";
});

export function showControl(path) {
  const input = form.querySelector(`[name="${path}"]`);
  if (byId("more").contains(input)) byId("more").open = true;
  input.focus();
}

offerFixes(({ message }) =>
  settingsIn(message)
    .filter(({ control, value }) => sheet().values[control.path] !== String(value))
    .map(({ control, value, words }) => [
      `${control.label}: ${words}`,
      () => (set(control.path, String(value)), byId("run").focus()),
    ]),
);
offerFixes(({ message }) =>
  message.includes("needs 'ordinal'") ? [["All items are ordinal", () => set("items", "ordinal")]] : [],
);

offerFixes(({ message }) => {
  const { path, value } = additionIn(message) ?? {};
  const stored = known.dataset?.columns.find(({ name }) => namer()(name) === value)?.name;
  return path === "imputation" && stored ? [["Pool over the imputations", () => set(path, stored)]] : [];
});

for (const radio of form.elements.kind)
  radio.onchange = () =>
    update(() => {
      state.kind = radio.value;
      const { rivals } = state.analysis;
      if (state.kind === "models" && !rivals.length) rivals.push({ name: "", text: "" });
    });
for (const input of estimators)
  input.onchange = () =>
    takesSeveral(state)
      ? set("estimators", toggled(sheet().values.estimators, input))
      : set("estimator", input.value);
for (const box of [byId("all-ordinal"), byId("all-continuous")])
  box.onchange = () => set("items", box.checked ? box.value : "");
form.elements.json.oninput = ({ target }) => set("json", target.value);
