// Keeps what is known of the dataset in step with the state and with the server.

import { ask, read } from "./api.js";
import { byId, superseding } from "./dom.js";
import { reporting } from "./messages.js";
import { dropPrepare } from "./request.js";
import { blank, blankSheet, isStudy, isUnsent, known, recoding, state, update, watch } from "./state.js";

export const pathOf = (id = state.datasetId) => `datasets/${encodeURIComponent(id)}`;

/** Whatever chooses data takes a signal from here, so that the last choice wins however long each takes. */
export const nextChoice = superseding();

/** Null if it has been deleted. */
export async function fetchDataset(id, signal) {
  try {
    return await ask(pathOf(id), { signal });
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/** Call it within `update`. */
export function setDataset(dataset) {
  if (dataset?.id !== known.dataset?.id) known.preview = null;
  known.dataset = dataset;
  state.datasetId = dataset?.id ?? null;
}

/** The user's own model and options stay. An example's go, and so does all recoding of the other data. */
export function useDataset(dataset) {
  const isOther = dataset?.id !== state.datasetId;
  if (isOther) dropPrepare(state.analysis);
  update(() => {
    if (isStudy()) state.kind = "fit";
    if (isOther && state.analysis.isExample) {
      const { text, rivals } = isUnsent(state.analysis) ? state.analysis : blankSheet();
      state.analysis = { ...blankSheet(), text, rivals };
    }
    if (isOther) state.override = blank().override;
    setDataset(dataset);
  });
}

/** The dataset may have changed or gone, in another tab or since the page was loaded. */
export async function refreshDataset(signal) {
  const id = state.datasetId;
  if (!id) return;
  const dataset = await fetchDataset(id, signal);
  if (id !== state.datasetId || JSON.stringify(dataset) === JSON.stringify(known.dataset ?? "")) return;
  update(() => {
    if (!dataset) state.override = blank().override;
    setDataset(dataset);
  });
  if (!dataset) byId("data-problem").textContent = "The dataset has been deleted. Choose its file again.";
}

export const previewOf = (json, signal) => ask(`${pathOf()}/preview`, { json, signal });

/** Stores the recoding of these columns, or these filters, with the dataset. */
export async function saveRecoding(json, alsoChange = () => {}) {
  const dataset = await read(`${pathOf()}/recoding`, { method: "PATCH", json });
  if (dataset.id !== state.datasetId) return;
  update(() => {
    for (const stored of Object.keys(json.columns ?? {})) delete state.override.columns[stored];
    if (json.filters) state.override.filters = null;
    setDataset(dataset);
    alsoChange();
  });
}

const nextPreview = superseding();

watch(
  () => [known.dataset, JSON.stringify(state.override)],
  async () => {
    const signal = nextPreview();
    if (!known.dataset) return;
    await reporting("preview-problem", async () => {
      const preview = await previewOf(recoding(), signal);
      update(() => (known.preview = preview));
      if (preview.problem) throw new Error(preview.problem.detail);
    })();
  },
);
