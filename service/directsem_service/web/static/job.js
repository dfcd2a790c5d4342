// One job: its progress, and what can be done with it.

import { ask, call, read } from "./api.js";
import { byId, element, go, moment } from "./dom.js";
import { onSubmit, reporting, tell } from "./messages.js";
import { showResults } from "./results.js";
import { showCode } from "./snippets.js";
import { quoted } from "./syntax.js";

const KINDS = {
  fit: "Fit",
  compare: "Comparison",
  invariance: "Test of invariance",
  simulate: "Simulation study",
};
/** An answer that takes longer than this is taken for lost, and is asked for again. */
export const POLL = { seconds: 20 };
let job = null;

export const isActive = ({ status }) => ["queued", "running"].includes(status);
export const kindOf = ({ kind }) => KINDS[kind];
export const titleOf = (own) => own.name ?? kindOf(own) + (own.dataset_name ? ` on ${own.dataset_name}` : "");
export const badge = ({ status }) => element("span", { className: `status ${status}` }, status);

export async function deleteJob(id) {
  const sure = confirm("Delete this job with its results? This cannot be undone.");
  if (sure) await call(`jobs/${id}`, { method: "DELETE" });
  return sure;
}

function showProgress() {
  const { done, total, estimated_finish } = job.progress;
  const seconds = Math.ceil((new Date(estimated_finish) - Date.now()) / 1000);
  const left =
    done && seconds > 1
      ? `, about ${seconds > 90 ? `${Math.round(seconds / 60)} minutes` : `${seconds} seconds`} left`
      : "";
  const count = total > 1 ? `: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}${left}` : "…";
  byId("job-progress").textContent = job.status === "queued" ? "Waiting for a worker…" : `Running${count}`;
  if (done) byId("progress").value = done / total;
  else byId("progress").removeAttribute("value");
}

/** Each path and defined parameter, as its text and as a study's target. */
function targets({ parameters, descriptives, factors }) {
  const names = new Set([...descriptives, ...factors].map((variable) => variable.name));
  const term = (rhs) => (names.has(rhs) ? quoted(rhs) : rhs.split(":").map(quoted).join(":"));
  return parameters.flatMap(({ lhs, op, rhs, free, group }) => {
    if (op === ":=") return [[`${lhs} := ${rhs}`, lhs]];
    // A study's target is in the first group.
    const words = `${rhs} → ${lhs}${group ? ` (${group})` : ""}`;
    return op === "~" && free && group === parameters[0].group
      ? [[words, `${quoted(lhs)} ~ ${term(rhs)}`]]
      : [];
  });
}

function showState() {
  byId("job-title").textContent = titleOf(job);
  document.title = `${titleOf(job)} · DirectSEM`;
  byId("job-about").replaceChildren(badge(job), ` ${moment(job.created_at)}`);
  byId("rerun").href = `?rerun=${job.id}`;
  byId("job-actions").hidden = false;
  byId("plan").hidden = !(job.kind === "fit" && job.result && targets(job.result).length);
  byId("waiting").hidden = !isActive(job);
  const reason =
    job.error?.detail ?? (job.status === "cancelled" && "This job was cancelled, so it has no results.");
  tell("job-problem", reason ? new Error(reason) : null);
  if (isActive(job)) showProgress();
}

function clear() {
  byId("outcome").hidden = byId("waiting").hidden = byId("job-actions").hidden = true;
  byId("job-title").textContent = "Job";
  byId("job-about").textContent = byId("job-problem").textContent = "";
}

export async function showJob(id, signal) {
  clear();
  try {
    let headers = {};
    do {
      job = await ask(`jobs/${encodeURIComponent(id)}`, { signal, headers, ...POLL });
      headers = { Prefer: "wait=0.5" };
      showState();
    } while (isActive(job));
    if (job.result) await showResults(job, signal);
  } catch (error) {
    if (!signal.aborted) clear();
    throw error.status === 404 ? new Error("This job has been deleted, or is not yours.") : error;
  }
}

async function plan() {
  const { parameter, power, replications } = byId("plan-form").elements;
  const { ridge, intervals, instruments, variances, normal_factors, small_sample, level } = job.request;
  const { estimator, options } = job.result;
  const json = {
    kind: "simulate",
    name: `Sample size for ${parameter.selectedOptions[0].text}`.slice(0, 255),
    population_job_id: job.id,
    target: { parameter: parameter.value, power: power.valueAsNumber },
    replications: replications.valueAsNumber,
    estimator,
    // Resampling each simulated sample would take far too long.
    se: options.se === "robust" || options.cluster || estimator === "dwls" ? "robust" : "standard",
    ...{ ridge, intervals, instruments, variances, normal_factors, small_sample, level },
  };
  const study = await read("jobs", { json });
  byId("plan-dialog").close();
  go(`?job=${study.id}`);
}

onSubmit(byId("plan-form"), "plan-problem", plan);
byId("plan").onclick = () => {
  byId("plan-form").elements.parameter.replaceChildren(
    ...targets(job.result).map((target) => new Option(...target)),
  );
  byId("plan-problem").textContent = "";
  byId("plan-dialog").showModal();
};
byId("rename").onclick = () => {
  byId("name-form").elements.title.value = job.name ?? "";
  tell("name-problem", null);
  byId("name-dialog").showModal();
};
onSubmit(byId("name-form"), "name-problem", async () => {
  const json = { name: byId("name-form").elements.title.value.trim() || null };
  job = await read(`jobs/${job.id}`, { method: "PATCH", json });
  showState();
  byId("name-dialog").close();
});
byId("cancel").onclick = reporting("job-problem", async () => {
  await call(`jobs/${job.id}/cancel`, { method: "POST" });
  byId("job-title").focus();
});
byId("delete-job").onclick = reporting(
  "job-problem",
  async () => (await deleteJob(job.id)) && go("?history"),
);
byId("copy-job").onclick = () => {
  const needsData = job.kind !== "simulate" && !job.request.moments;
  showCode(needsData ? { ...job.request, dataset_id: job.dataset_id ?? "YOUR_DATASET_ID" } : job.request);
};
