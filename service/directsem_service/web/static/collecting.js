// Adding responses to a dataset: from a file, or from a survey platform with a token.

import { call, read } from "./api.js";
import { pathOf, refreshDataset, useDataset } from "./dataset.js";
import { button, byId, counted, element, hint, moment } from "./dom.js";
import { onSubmit, reporting, tell } from "./messages.js";
import { known } from "./state.js";

const RESPONSE_ID = /^(respon(se|dent) ?id|_id|#)$/i;
const appending = byId("append-form").elements;
const issuing = byId("token-form").elements;

async function listTokens() {
  const { items } = await read(`${pathOf()}/tokens`);
  const entries = items.map(({ id, name, created_at, signed }) => {
    const revoke = reporting("collect-problem", async () => {
      await call(`${pathOf()}/tokens/${id}`, { method: "DELETE" });
      byId("token-made").hidden = true;
      await listTokens();
    });
    const about = hint(` ${moment(created_at)}${signed ? ", signed" : ""}`);
    return element(
      "li",
      {},
      element("div", {}, name ?? "Unnamed", about),
      button("Revoke", revoke, { className: "small danger" }),
    );
  });
  byId("tokens").replaceChildren(...entries);
}

const open = reporting("collect-problem", async () => {
  for (const id of ["append-form", "token-form"]) byId(id).reset();
  const names = known.dataset.columns.map(({ name }) => new Option(name));
  appending.id_column.replaceChildren(new Option("Detect", ""), ...names);
  byId("token-made").hidden = true;
  byId("append-status").textContent = byId("token-url").value = "";
  byId("collect-dialog").showModal();
  await listTokens();
});

onSubmit(byId("append-form"), "collect-problem", async () => {
  await refreshDataset();
  const id_column =
    appending.id_column.value || known.dataset?.columns.find(({ name }) => RESPONSE_ID.test(name))?.name;
  const query = new URLSearchParams(id_column ? { id_column } : {});
  const sent = {
    method: "POST",
    body: appending.file.files[0],
    headers: { "Content-Type": "application/octet-stream" },
  };
  const { added } = await read(`${pathOf()}/rows?${query}`, sent).catch((error) => {
    throw error.code === "idempotency_required"
      ? new Error("Choose the column of response ids, so that no one is counted twice.")
      : error;
  });
  await refreshDataset();
  byId("append-status").textContent = `Added ${counted(added, "row")}.`;
});

onSubmit(byId("token-form"), "collect-problem", async () => {
  const json = { name: issuing.label.value || null, secret: issuing.secret.value || null };
  byId("token-url").value = (await read(`${pathOf()}/tokens`, { json })).url;
  byId("token-made").hidden = false;
  byId("token-url").select();
  await listTokens();
});

byId("collect").onclick = open;
byId("collect-dialog").onclose = () => tell("collect-problem", null);
byId("collect-anew").onclick = reporting("data-problem", async () => {
  const query = new URLSearchParams({ empty: true, name: `Responses from ${moment(Date.now())}` });
  useDataset(await read(`datasets?${query}`, { method: "POST" }));
  await open();
});
