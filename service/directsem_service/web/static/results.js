// A job's results, which are the report's own tables and figures, and the ways to take them away.

import { download, embed } from "./api.js";
import { button, byId, copy, element } from "./dom.js";
import { additionIn, inPageWords, reporting } from "./messages.js";

const fetching = (path, name) => reporting("job-problem", () => download(path(), name));

function offerDownloads({ id, result }) {
  const fit = result.fits ? Object.values(result.fits)[0] : result;
  const files = [
    ["Report (Word)", "report.docx"],
    ["Tables (Excel)", "tables.xlsx"],
    ["Report (HTML)", "report.html"],
    ["Estimates (CSV)", "parameters.csv"],
    fit.bootstrap && ["Draws (CSV)", "draws.csv"],
    fit.factors?.length && fit.rows.method !== "moments" && ["Factor scores (CSV)", "scores.csv"],
    result.cases?.length && ["Odd cases (CSV)", "cases.csv"],
  ];
  const buttons = files.filter(Boolean).map(([words, file]) =>
    button(
      words,
      fetching(() => `jobs/${id}/${file}`, file),
    ),
  );
  buttons[0].className = "primary";
  byId("downloads").replaceChildren(
    ...buttons,
    button(
      "Everything (JSON)",
      fetching(() => `jobs/${id}`, "job.json"),
    ),
    button("Print or save as PDF", () => print()),
  );
}

/** Each column's heading, after that of the columns which it is among. */
function headingsOf(table) {
  const [own, spanning = []] = [...table.tHead.rows]
    .reverse()
    .map((row) => [...row.cells].flatMap((cell) => Array(cell.colSpan).fill(cell.textContent)));
  return own.map((heading, i) =>
    spanning[i] && spanning[i] !== spanning[i - 1] ? `${spanning[i]}: ${heading}` : heading,
  );
}

/** As a table for Word, and as tabbed text for a spreadsheet, which must not take a name for a formula. */
function copyTable(figure) {
  const made = figure.cloneNode(true);
  made.querySelector(".takeaway").remove();
  for (const cell of made.querySelectorAll("th, td"))
    if (/^\s*([=+@]|-(?![\d.]))/.test(cell.textContent)) cell.prepend("\u200b");
  const cellText = (cell) =>
    cell.textContent.replace(/\s+/g, " ").replace(/^\u2212(?=[\d.]+$)/, "-") + "\t".repeat(cell.colSpan - 1);
  const lines = [...made.querySelector("table").rows].map((row) => [...row.cells].map(cellText).join("\t"));
  return copy({ "text/html": made.innerHTML, "text/plain": lines.join("\n") });
}

function equipTable(figure) {
  const table = figure.querySelector("table");
  const headings = headingsOf(table);
  table.classList.toggle(
    "stacked",
    headings.length > 4 && headings.some((heading) => heading.includes("CI")),
  );
  for (const cell of table.tBodies[0].querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex];
  const onclick = ({ target }) => {
    target.textContent = copyTable(figure) ? "Copied" : "The browser did not allow it";
    target.onblur = () => (target.textContent = "Copy");
  };
  const ariaLabel = `Copy ${figure.querySelector("figcaption").textContent.trim()}`;
  figure.append(
    element("div", { className: "takeaway" }, button("Copy", onclick, { className: "small", ariaLabel })),
  );
}

/** A button for each format. `query` is read at the click. */
const pictureButtons = (job, name, what, query = () => "") =>
  ["svg", "png"].map((kind) =>
    button(
      kind.toUpperCase(),
      fetching(() => `jobs/${job.id}/figures/${encodeURIComponent(name)}.${kind}${query()}`),
      {
        className: "small",
        ariaLabel: `Download ${what} as ${kind.toUpperCase()}`,
      },
    ),
  );

function equipFigure(panels, job) {
  const figure = panels.closest("figure");
  const names = panels.dataset.names.split(" ");
  const title = figure.querySelector("figcaption b").textContent;
  const offers = names.map((name, i) =>
    names.length > 1
      ? element("span", {}, `Panel ${i + 1} `, ...pictureButtons(job, name, `${title}, panel ${i + 1},`))
      : element("span", {}, ...pictureButtons(job, name, title)),
  );
  figure.append(element("div", { className: "takeaway" }, ...offers));
}

/** The report draws only some diagrams, so any other is chosen here. */
function diagramChooser(job) {
  const { fits, groups = Object.values(fits ?? {})[0]?.groups } = job.result;
  const named = (object) => Object.keys(object ?? {}).map((name) => [name, name]);
  const selects = [
    ["estimator", "Fit in the diagram", named(fits)],
    ["group", "Group of the diagram", named(groups?.n)],
    [
      "values",
      "Values in the diagram",
      [
        ["Standardised", "std"],
        ["Unstandardised", "est"],
      ],
    ],
  ]
    .filter(([, , choices]) => choices.length)
    .map(([name, ariaLabel, choices]) =>
      element("select", { name, ariaLabel }, ...choices.map((own) => new Option(...own))),
    );
  const query = () => `?${new URLSearchParams(selects.map(({ name, value }) => [name, value]))}`;
  return element(
    "div",
    { className: "takeaway" },
    "Or another version:",
    ...selects,
    ...pictureButtons(job, "diagram", "the diagram", query),
  );
}

export async function showResults(job, signal) {
  const results = byId("results");
  await embed(results, `jobs/${job.id}/report.html?fragment=true`, { signal });
  const sections = [...results.querySelectorAll("section")];
  byId("contents").replaceChildren(
    ...sections.map((section) =>
      element("a", { href: `#${section.id}` }, section.querySelector("h2").textContent),
    ),
  );
  for (const entry of results.querySelectorAll("ul:not(.references) li:not(:has(*)), #items > p"))
    entry.textContent = inPageWords(entry.textContent);
  job.result.warnings.forEach(({ code, message }, i) => {
    const link = element("a", { href: `?rerun=${job.id}&mend=${code}` }, "Make this change");
    if (additionIn(message)) results.querySelectorAll("#warnings li")[i].append(" ", link);
  });
  results.querySelectorAll("figure.table").forEach(equipTable);
  for (const panels of results.querySelectorAll(".panels")) equipFigure(panels, job);
  if (job.kind !== "simulate") results.querySelector("#diagram:has(svg)")?.append(diagramChooser(job));
  offerDownloads(job);
  byId("outcome").hidden = false;
  sections.find((section) => `#${section.id}` === location.hash)?.scrollIntoView();
}
