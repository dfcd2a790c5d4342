// Shows the view that the address names.

import { showAnalysis } from "./analysis.js";
import { askForKey } from "./api.js";
import { byId, go, superseding } from "./dom.js";
import { showHistory } from "./history.js";
import { showJob } from "./job.js";
import { reporting } from "./messages.js";

let shown = null;
const nextView = superseding();

const route = reporting("page-problem", async () => {
  const query = new URLSearchParams(location.search);
  const view = query.has("job") ? "job" : query.has("history") ? "history" : "analysis";
  const first = shown === null;
  shown = location.search;
  const signal = nextView();
  for (const name of ["analysis", "job", "history"]) {
    byId(name).hidden = name !== view;
    byId(`to-${name}`)?.setAttribute("aria-current", name === view ? "page" : "false");
  }
  document.title = `${view[0].toUpperCase()}${view.slice(1)} · DirectSEM`;
  if (!first) {
    byId(view).querySelector("h1").focus();
    scrollTo(0, 0);
  }
  if (view === "job") await showJob(query.get("job"), signal);
  else if (view === "history") await showHistory(signal);
  else {
    // Going back must find the work as it was left, and not load the job or dataset over it again.
    await showAnalysis(query, signal, () => {
      history.replaceState(null, "", "./");
      shown = location.search;
    });
  }
});

// A jump to a section of the results changes only the fragment.
addEventListener("popstate", () => location.search !== shown && route());

document.addEventListener("click", (event) => {
  event.target.closest("[data-closes]")?.closest("dialog").close();
  const link = event.target.closest('a[href^="?"], a[href="./"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href);
});

byId("change-key").onclick = async () => {
  if (await askForKey("Enter a key, or leave this empty to forget the one in use.")) route();
};

route();
