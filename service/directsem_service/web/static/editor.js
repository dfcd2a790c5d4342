// The model's text, with its errors and its diagram.

import { ask, embed } from "./api.js";
import { button, byId, counted, element, fillList, pause, setValue, superseding } from "./dom.js";
import { inPageWords, offerFixes, tell } from "./messages.js";
import { checkBody } from "./request.js";
import { isStudy, known, onChange, sheet, state, update, variables, watch } from "./state.js";
import { renamed } from "./syntax.js";

const PAUSE_MS = 150;
const text = byId("model");
const nextCheck = superseding();
let wrongLine = null;

/** Unlike setting the value, this can be undone with Ctrl+Z. */
export function replaceRange(start, end, words) {
  text.focus();
  text.setSelectionRange(start, end);
  document.execCommand("insertText", false, words);
}

function numberLines() {
  const numbers = text.value
    .split("\n")
    .map((_, i) => element("div", { className: i + 1 === wrongLine ? "wrong" : "" }, String(i + 1)));
  byId("gutter").replaceChildren(...numbers);
  byId("gutter").scrollTop = text.scrollTop;
  text.rows = Math.min(Math.max(numbers.length + 1, 10), 24);
}

export function moveTo({ line, column = 1 }) {
  const at = text.value
    .split("\n")
    .slice(0, line - 1)
    .reduce((sum, row) => sum + row.length + 1, column - 1);
  text.setSelectionRange(at, at);
  text.focus();
}

function showProblem(problem) {
  wrongLine = problem?.line ?? null;
  text.ariaInvalid = Boolean(wrongLine);
  text.style.setProperty("--line-number", wrongLine);
  tell("model-problem", problem);
  if (wrongLine)
    byId("model-problem").append(button("Go there", () => moveTo(problem), { className: "small" }));
  numberLines();
}

/** A name that the data lack is refused in the words that a run would get. */
async function problemOf(check, json, signal) {
  const columns = isStudy() ? [] : variables().map(({ name }) => name);
  if (columns.length && check.observed.some((name) => !columns.includes(name)))
    return ask("models/check", { json: { ...json, columns }, signal }).then(
      () => null,
      (error) => (signal.throwIfAborted(), error),
    );
  // A study may fit another model than its population's, so that one need not be identified.
  if (check.estimators.length || (isStudy() && sheet().values.model)) return null;
  // The most general estimator's refusal names the model's own fault.
  return { message: check.refusals[check.latent.length && check.products.length ? "croon" : "ml"] };
}

function showCheck(check, problem) {
  const size =
    check &&
    `${counted(check.latent.length, "factor")} and ${counted(check.observed.length, "observed variable")}`;
  const verdict = isStudy() ? "A population" : check?.identified && "Identified,";
  byId("model-status").textContent = check && verdict && !problem ? `${verdict} with ${size}.` : "";
  const warnings = check?.warnings.map((warning) => warning.message) ?? [];
  fillList("model-warnings", warnings.filter((message) => message !== problem?.message).map(inPageWords));
  showProblem(problem);
  update(() => (known.check = check));
}

async function check() {
  const signal = nextCheck();
  await pause(PAUSE_MS);
  try {
    signal.throwIfAborted();
    const json = checkBody(state);
    const checked = json.model ? await ask("models/check", { json, signal }) : null;
    showCheck(checked, checked && (await problemOf(checked, json, signal)));
    if (json.model) await embed(byId("preview"), "models/diagram.svg", { json, signal });
    else byId("preview").replaceChildren();
    byId("preview").classList.remove("stale");
  } catch (error) {
    if (signal.aborted) return;
    if (error.code === "diagram_too_large") return byId("preview").replaceChildren(error.message);
    byId("preview").classList.add("stale");
    showCheck(null, error);
  }
}

function rivalView(rival, i) {
  const edit =
    (name) =>
    ({ target }) =>
      update(() => (rival[name] = target.value));
  const name = element("input", {
    placeholder: `Model ${i + 2}`,
    ariaLabel: `Name of model ${i + 2}`,
    oninput: edit("name"),
  });
  const model = element("textarea", {
    rows: 6,
    spellcheck: false,
    ariaLabel: `Model ${i + 2}`,
    oninput: edit("text"),
  });
  const remove = button("Remove", () => update(() => state.analysis.rivals.splice(i, 1)), {
    ariaLabel: `Remove model ${i + 2}`,
  });
  return element("div", { className: "rival" }, name, remove, model);
}

watch(
  () => [...state.analysis.rivals],
  () => byId("rivals").replaceChildren(...state.analysis.rivals.map(rivalView)),
);

onChange(() => {
  byId("model-title").textContent = isStudy()
    ? "Population: a model with a value on every loading and path"
    : "Model";
  byId("build").hidden = isStudy();
  byId("first-name").hidden = byId("comparing").hidden = state.kind !== "models";
  setValue(byId("first-name"), state.analysis.values.firstName ?? "");
  state.analysis.rivals.forEach((rival, i) => {
    const [name, , model] = byId("rivals").children[i].children;
    setValue(name, rival.name);
    setValue(model, rival.text);
  });
  setValue(text, sheet().text);
});

watch(
  () => {
    const { text, values } = sheet();
    const meaning = ["model_type", "scaling", "orthogonal", "standardized", "model", "plausible_values"].map(
      (path) => values[path],
    );
    return [text, isStudy(), known.dataset, JSON.stringify(state.override), ...meaning];
  },
  () => (numberLines(), check()),
);

offerFixes(({ message, code }) => {
  const [, wrong, right] = message.match(/'(.+)' is neither a column.* Did you mean '(.+)'\?/) ?? [];
  const use = () => replaceRange(0, text.value.length, renamed(text.value, new Map([[wrong, right]])));
  return code === "unknown_variable" && right ? [[`Use ${right}`, use]] : [];
});

text.addEventListener("input", () => update(() => (sheet().text = text.value)));
text.onscroll = () => (byId("gutter").scrollTop = text.scrollTop);
byId("first-name").oninput = ({ target }) => update(() => (state.analysis.values.firstName = target.value));
byId("add-rival").onclick = () => {
  update(() => state.analysis.rivals.push({ name: "", text: state.analysis.text }));
  byId("rivals").lastElementChild.querySelector("textarea").focus();
};
