// The lists of earlier jobs and datasets.

import { call, read } from "./api.js";
import { byId, counted, element, moment, reporting } from "./dom.js";
import { TITLES, deleteJob } from "./job.js";

const datasetNames = new Map();

function record({ href, title, about, badge, remove }) {
  const item = element(
    "li",
    {},
    element("div", {}, element("a", { href }, title), element("span", { className: "hint" }, about)),
    badge,
  );
  const onclick = reporting("page-problem", async () => {
    if (!(await remove())) return;
    (
      (item.nextElementSibling ?? item.previousElementSibling)?.querySelector("a") ??
      byId("history").querySelector("h1")
    ).focus();
    item.remove();
  });
  item.append(
    element(
      "button",
      { type: "button", className: "small danger", ariaLabel: `Delete ${title}, ${about}`, onclick },
      "Delete",
    ),
  );
  return item;
}

function jobRecord({ id, kind, status, created_at, dataset_id }) {
  const name = datasetNames.get(dataset_id);
  return record({
    href: `?job=${id}`,
    title: TITLES[kind] + (name ? ` on ${name}` : ""),
    about: `${moment(created_at)} · ${id.slice(-6)}`,
    badge: element("span", { className: `status ${status}` }, status),
    remove: () => deleteJob(id),
  });
}

function datasetRecord({ id, name, rows, created_at }) {
  datasetNames.set(id, name);
  const remove = async () => {
    const sure = confirm("Delete this dataset? Jobs that used it keep their copy until you delete them too.");
    return sure && call(`datasets/${id}`, { method: "DELETE" });
  };
  return record({
    href: `?dataset=${id}`,
    title: name ?? "Unnamed dataset",
    about: `${moment(created_at)} · ${counted(rows, "row")}`,
    remove,
  });
}

async function showPage(kind, asRecord, signal, cursor) {
  const more = byId(`more-${kind}`);
  more.hidden = true;
  const { items, next } = await read(cursor ? `${kind}?cursor=${cursor}` : kind, { signal });
  const records = items.map(asRecord);
  byId(kind)[cursor ? "append" : "replaceChildren"](...records);
  if (cursor) records[0]?.querySelector("a").focus();
  more.hidden = !next;
  more.onclick = reporting("page-problem", () => showPage(kind, asRecord, signal, next));
}

export async function showHistory(signal) {
  await showPage("datasets", datasetRecord, signal);
  await showPage("jobs", jobRecord, signal);
}
