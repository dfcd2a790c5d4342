// A request as curl, Python or R. Each language gets its own quoting, so that no name can become code.

import { hasKey } from "./api.js";
import { byId, copy } from "./dom.js";

const inShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const inR = (text) => `'${text.replace(/[\\']/g, "\\$&")}'`;

function inPython(value, indent = "") {
  if (value === null || typeof value === "boolean")
    return { null: "None", true: "True", false: "False" }[value];
  if (typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map((entry) => inPython(entry, indent)).join(", ")}]`;
  const lines = Object.entries(value).map(
    ([name, entry]) => `${indent}    ${JSON.stringify(name)}: ${inPython(entry, `${indent}    `)},\n`,
  );
  return `{\n${lines.join("")}${indent}}`;
}

const WRITERS = {
  curl: (
    url,
    json,
    keyed,
  ) => `curl ${inShell(url)} -H 'Prefer: wait=300'${keyed ? ' -H "Authorization: Bearer $DIRECTSEM_KEY"' : ""} \\
  --json ${inShell(json)}
`,
  python: (url, json, keyed) => `${keyed ? "import os\n\n" : ""}import httpx

request = ${inPython(JSON.parse(json))}
url = ${JSON.stringify(url)}
headers = {"Prefer": "wait=30"${keyed ? ', "Authorization": "Bearer " + os.environ["DIRECTSEM_KEY"]' : ""}}
job = httpx.post(url, json=request, headers=headers, timeout=60).json()
while job["status"] in ("queued", "running"):
    job = httpx.get(f"{url}/{job['id']}", headers=headers, timeout=60).json()
print(job["result"]["warnings"] if job["status"] == "succeeded" else job)
`,
  r: (url, json, keyed) => `library(httr2)

body <- ${inR(json)}
jobs <- request(${inR(url)}) |>
  req_headers(Prefer = "wait=30") |>${keyed ? '\n  req_auth_bearer_token(Sys.getenv("DIRECTSEM_KEY")) |>' : ""}
  req_error(body = \\(reply) resp_body_json(reply)$detail)
send <- \\(call) call |> req_perform() |> resp_body_json(simplifyVector = TRUE)
job <- jobs |> req_body_raw(body, "application/json") |> send()
while (job$status %in% c("queued", "running")) job <- jobs |> req_url_path_append(job$id) |> send()
print(if (job$status == "succeeded") job$result$warnings else job)
`,
};

export function showCode(request) {
  const write = () => {
    const language = byId("languages").querySelector(":checked").value;
    byId("code").value = WRITERS[language](
      new URL("v1/jobs", location).href,
      JSON.stringify(request, null, 2),
      hasKey(),
    );
    byId("code-hint").textContent = hasKey()
      ? "Your key is not copied. Put it in the environment variable DIRECTSEM_KEY."
      : "";
  };
  byId("languages").onchange = write;
  write();
  byId("code-dialog").showModal();
}

byId("copy").onclick = () => {
  byId("code").select();
  byId("code-hint").textContent = copy({ "text/plain": byId("code").value })
    ? "Copied."
    : "Press Ctrl+C to copy.";
};
