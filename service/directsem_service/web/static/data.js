// Choosing a file, and what is said of the dataset as a whole.

import { read } from "./api.js";
import { nextChoice, pathOf, useDataset } from "./dataset.js";
import { byId, counted, fillList } from "./dom.js";
import { inPageWords, offerFixes, onSubmit, reporting } from "./messages.js";
import { blank, isStudy, known, namer, onChange, state, update, watch } from "./state.js";

const form = byId("reading-form");
/** The server keeps no raw file. So the last one stays here, with its dataset's id once it has one. */
let last = null;
/** The reading options that were set since the last upload. Any others were meant for that file alone. */
const newlySet = new Set();
let reading = null;

export const isReading = () => Boolean(reading && !reading.aborted);

function offerOthers(open) {
  byId("data-start").hidden = !open;
  byId("other-data").ariaExpanded = open;
}

function resetOptions() {
  for (const field of form.querySelectorAll("[name]")) {
    if (newlySet.has(field.name)) continue;
    if (field.type === "checkbox") field.checked = false;
    else field.value = "";
  }
}

/** With `id`, the file replaces that dataset's rows. */
async function upload(file, id) {
  const signal = (reading = nextChoice());
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (!id) query.set("name", file.name.slice(0, 255));
  newlySet.clear();
  last = { file, id };
  byId("data-status").textContent = `Reading ${file.name}…`;
  signal.onabort = () => (byId("data-status").textContent = "");
  try {
    const sent = { body: file, headers: { "Content-Type": "application/octet-stream" }, signal };
    const dataset = await read(`${id ? pathOf(id) : "datasets"}?${query}`, {
      method: id ? "PUT" : "POST",
      ...sent,
    });
    signal.throwIfAborted();
    last = { file, id: dataset.id };
    useDataset(dataset);
    offerOthers(false);
    byId("other-data").focus();
  } catch (error) {
    if (!signal.aborted) byId("reading").open = true;
    throw error;
  } finally {
    if (!signal.aborted) nextChoice();
    update();
  }
}

const receive = reporting("data-problem", async (files) => {
  if (files.length > 1) throw new Error("Drop one file at a time.");
  resetOptions();
  await upload(files[0]);
});

function onFiles(input, action) {
  input.onchange = () => {
    if (input.files.length) action([...input.files]);
    // Otherwise choosing the same file again, after mending it, would do nothing.
    input.value = "";
  };
}

function privacyNote({ notes, columns }) {
  const open = columns
    .filter(
      (column) =>
        column.level_count > 12 && !column.scale && column.levels.some((text) => /\p{L} \p{L}/u.test(text)),
    )
    .map((column) => column.name);
  const leftOut = notes.some((note) => note.startsWith("Left out identifying"));
  return [
    !leftOut && "No column was left out as personal data.",
    "Names and other personal details within open answers are not detected.",
    open.length > 0 && `Erase any column that may hold some, such as ${open.slice(-3).join(", ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

watch(
  () => [state.datasetId, Boolean(known.dataset)],
  () => {
    offerOthers(!known.dataset);
    byId("data-problem").textContent = byId("data-status").textContent = "";
    if (last?.id === state.datasetId) return;
    last = null;
    resetOptions();
  },
);

watch(
  () => [known.dataset],
  () => {
    const { dataset } = known;
    byId("dataset-name").textContent = dataset ? (dataset.name ?? "Unnamed dataset") : "";
    byId("dataset-size").textContent =
      dataset && `${counted(dataset.rows, "row")}, ${counted(dataset.columns.length, "column")}`;
    fillList("dataset-notes", dataset?.notes.map(inPageWords) ?? []);
    byId("privacy").textContent = dataset && privacyNote(dataset);
  },
);

onChange(() => {
  const differing = [
    ...Object.keys(state.override.columns).map(namer()),
    ...(state.override.filters ? ["the filters"] : []),
  ];
  byId("dataset").hidden = !known.dataset || isStudy();
  byId("no-data").hidden = !isStudy();
  byId("other-data").hidden = !known.dataset;
  byId("read-again").disabled = !last && !known.dataset;
  byId("read-again").textContent =
    last || !known.dataset ? "Read it again" : "Choose its file and read it again";
  byId("override").hidden = !differing.length;
  byId("override-names").textContent = differing.join(", ");
});

offerFixes(({ message }) =>
  /option (sheet|decimal|encoding|separator)|header_row/.test(message)
    ? [["How to read the file", () => ((byId("reading").open = true), form.elements.sheet.focus())]]
    : [],
);

onFiles(byId("file"), receive);
onFiles(
  byId("same-file"),
  reporting("data-problem", async ([file]) => {
    const { id, name } = known.dataset;
    if (
      file.name === name ||
      confirm(`Replace the rows of ${name ?? "this dataset"} by those of ${file.name}?`)
    )
      await upload(file, id);
  }),
);
form.oninput = ({ target }) => newlySet.add(target.name);
onSubmit(form, "data-problem", () => (last ? upload(last.file, last.id) : byId("same-file").click()));
byId("drop-override").onclick = () => update(() => (state.override = blank().override));
byId("other-data").onclick = () => {
  offerOthers(byId("data-start").hidden);
  byId("file").focus();
};
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (byId("analysis").hidden || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("analysis").classList.toggle("dragging", type === "dragover");
    if (type === "drop") receive([...event.dataTransfer.files]);
  });
}
