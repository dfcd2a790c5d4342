// The lists of earlier jobs and datasets.

import { ask, call } from "./api.js";
import { button, byId, counted, element, hint, moment, pause, superseding } from "./dom.js";
import { badge, deleteJob, isActive, kindOf, POLL, titleOf } from "./job.js";
import { reporting } from "./messages.js";

const REFRESH_MS = 1000;
const nextSearch = superseding();

const size = (bytes) => (bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`);

function record({ href, title, about, status, remove }) {
  const item = element("li", {}, element("div", {}, element("a", { href }, title), hint(about)), status);
  const onclick = reporting("page-problem", async () => {
    if (!(await remove())) return;
    const neighbour = item.nextElementSibling ?? item.previousElementSibling;
    (neighbour?.querySelector("a") ?? byId("history").querySelector("h1")).focus();
    item.remove();
    await showUsage();
  });
  item.append(
    button("Delete", onclick, { className: "small danger", ariaLabel: `Delete ${title}, ${about}` }),
  );
  return item;
}

function jobRecord(job) {
  const origin = job.name && [kindOf(job), job.dataset_name];
  const item = record({
    href: `?job=${job.id}`,
    title: titleOf(job),
    about: [...(origin || []), moment(job.created_at), job.id.slice(-6)].filter(Boolean).join(" · "),
    status: badge(job),
    remove: () => deleteJob(job.id),
  });
  if (isActive(job)) item.dataset.active = job.id;
  return item;
}

function datasetRecord({ id, name, rows, created_at }) {
  const remove = async () => {
    const sure = confirm(
      "Delete this dataset and its recoding? Jobs that used it keep their copy until you delete them too.",
    );
    return sure && call(`datasets/${id}`, { method: "DELETE" });
  };
  return record({
    href: `?dataset=${id}`,
    title: name ?? "Unnamed dataset",
    about: `${moment(created_at)} · ${counted(rows, "row")}`,
    remove,
  });
}

async function showPage(kind, asRecord, signal, query = {}) {
  const more = byId(`more-${kind}`);
  more.hidden = true;
  const { items, next } = await ask(`${kind}?${new URLSearchParams(query)}`, { signal });
  const records = items.map(asRecord);
  byId(kind)[query.cursor ? "append" : "replaceChildren"](...records);
  if (query.cursor) records[0]?.querySelector("a").focus();
  more.hidden = !next;
  more.onclick = reporting("page-problem", () =>
    showPage(kind, asRecord, signal, { ...query, cursor: next }),
  );
}

async function showUsage(signal) {
  const { stored_bytes, limit_bytes } = await ask("usage", { signal });
  byId("usage").textContent = `You store ${size(stored_bytes)} of your ${size(limit_bytes)}.`;
}

/** One at a time, since a browser opens only a few connections to a server. */
async function refreshBadges(signal) {
  for (const item of byId("jobs").querySelectorAll("[data-active]")) {
    try {
      const job = await ask(`jobs/${item.dataset.active}`, { signal, ...POLL });
      item.querySelector(".status").replaceWith(badge(job));
      if (!isActive(job)) delete item.dataset.active;
    } catch (error) {
      if (error.status !== 404) throw error;
      item.remove();
    }
  }
}

export async function showHistory(signal) {
  const showJobs = () =>
    showPage("jobs", jobRecord, AbortSignal.any([signal, nextSearch()]), { search: byId("search").value });
  byId("search").oninput = reporting("page-problem", showJobs);
  await showPage("datasets", datasetRecord, signal);
  await Promise.all([reporting("page-problem", showJobs)(), showUsage(signal)]);
  while (!signal.aborted) {
    await refreshBadges(signal);
    await pause(REFRESH_MS);
  }
}
