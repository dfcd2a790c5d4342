// The view in which a request is put together: opening earlier work, and running.

import { ask, read } from "./api.js";
import "./building.js";
import "./collecting.js";
import "./columns.js";
import { isReading } from "./data.js";
import { fetchDataset, nextChoice, refreshDataset, setDataset, useDataset } from "./dataset.js";
import { button, byId, element, go, hint } from "./dom.js";
import { moveTo } from "./editor.js";
import "./filters.js";
import { additionIn, onSubmit, reporting, tell } from "./messages.js";
import "./names.js";
import { showControl } from "./options.js";
import "./planning.js";
import { draftOf, requestOf } from "./request.js";
import { showCode } from "./snippets.js";
import { blank, isStudy, isUnsent, known, markSafe, mayReplace, sheet, state, update } from "./state.js";

async function request() {
  if (!isStudy() && isReading()) throw new Error("The file is still being read. Run once its columns show.");
  if (!isStudy() && !known.dataset) await refreshDataset();
  try {
    return await requestOf(structuredClone(state), known.dataset);
  } catch (error) {
    if (error.control) showControl(error.control);
    throw error;
  }
}

async function run() {
  const own = sheet();
  const sent = structuredClone(own);
  try {
    const { id } = await read("jobs", { json: await request() });
    update(() => (own.safeText = markSafe(sent)));
    go(`?job=${id}`);
  } catch (error) {
    // The line may also be one of a second model, which is not in the editor.
    if (error.line && !isStudy() && state.kind !== "models") moveTo(error);
    throw error;
  }
}

const sheetFor = ({ kind }) => sheet({ ...state, kind });

async function load(fields, dataset, signal, isExample = false) {
  const draft = await draftOf(fields, dataset);
  signal.throwIfAborted();
  update(() => {
    Object.assign(state, draft);
    sheet().isExample = isExample;
    if (!isStudy()) setDataset(dataset);
  });
  byId("more").open = Boolean(sheet().values.json);
  tell("run-problem", null);
}

async function openExample({ name, request: { data: columns, ...fields } }) {
  if (!mayReplace(sheetFor(fields))) return;
  const signal = nextChoice();
  const headers = { "Idempotency-Key": `example-${name}-${JSON.stringify(columns)?.length}` };
  const dataset =
    columns && (await read(`datasets?name=${encodeURIComponent(name)}`, { json: columns, headers, signal }));
  await load(fields, dataset, signal, true);
  byId("model").focus();
}

function exampleButton(example) {
  const { n, target, estimators = [] } = example.request;
  const words = example.name.replace(/^study_/, "study: ").replaceAll("_", " ");
  const who = estimators.map((entry) => entry.name ?? entry.estimator ?? entry).join(", ");
  const simulated = target
    ? `The sample size needed for ${target.parameter}`
    : n && `${who} at N = ${n.join(", ")}`;
  const made = button(
    element("b", {}, words[0].toUpperCase() + words.slice(1)),
    reporting("data-problem", () => openExample(example)),
  );
  made.append(hint(example.about ?? simulated));
  return element("li", {}, made);
}

/** A dataset that is gone must not cost the model and options that went with it. `mended` is a warning's code. */
async function loadJob(id, mended, signal) {
  const job = await ask(`jobs/${encodeURIComponent(id)}`, { signal });
  if (!mayReplace(sheetFor(job))) return refreshDataset(signal);
  const dataset = job.dataset_id ? await fetchDataset(job.dataset_id, signal) : null;
  const fields = { ...job.request, name: job.name };
  const { path, value } =
    additionIn(job.result?.warnings.find(({ code }) => code === mended)?.message ?? "") ?? {};
  if (path)
    fields[path] = Array.isArray(value)
      ? [...new Set([...(fields[path] ?? []), ...value])]
      : { ...fields[path], ...value };
  await load(fields, dataset, signal);
  if (path) byId("more").open = true;
  if (job.kind === "simulate" || job.request.moments) return;
  const recoded = job.request.prepare || job.request.ordinal ? " Its recoding is not carried over." : "";
  const reason = job.dataset_id
    ? "That job's dataset has been deleted."
    : "That job's data were sent with its request.";
  if (!dataset) byId("data-problem").textContent = `${reason} Choose a file.${recoded}`;
  else if (dataset.version !== job.dataset_version)
    byId("data-status").textContent =
      "The dataset has changed since that job. A new run uses it as it is now.";
}

async function openDataset(id, signal) {
  const dataset = await fetchDataset(id, signal);
  if (!dataset) throw new Error("That dataset has been deleted.");
  update(() => (state.override = blank().override));
  useDataset(dataset);
}

/** `onLoaded` is called once what the address names has become the state. */
export async function showAnalysis(query, leaving, onLoaded) {
  const signal = () => AbortSignal.any([leaving, nextChoice()]);
  if (!byId("examples").children.length)
    byId("examples").replaceChildren(...(await ask("examples", { signal: leaving })).map(exampleButton));
  if (query.has("rerun")) await loadJob(query.get("rerun"), query.get("mend"), signal());
  else if (query.has("dataset")) await openDataset(query.get("dataset"), signal());
  else await refreshDataset(leaving);
  onLoaded();
}

onSubmit(byId("options"), "run-problem", run);
byId("copy-draft").onclick = reporting("run-problem", async () => showCode(await request()));
byId("start-over").onclick = () => {
  const unsent = [state.analysis, state.study].some(isUnsent) ? " The model has not been run." : "";
  if (!confirm(`Clear the model and options?${unsent} Stored data, their recoding and jobs stay.`)) return;
  nextChoice();
  update(() => (Object.assign(state, blank()), setDataset(null)));
  tell("run-problem", null);
};
byId("model").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("options").requestSubmit();
});
update();
