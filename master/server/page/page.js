"use strict";
// Names and reasons come from trainers, so they only ever become text nodes.

const REFRESH_MS = 2000;
const RATE_SECONDS = 30;
const byId = (id) => document.getElementById(id);
const count = (number) => Math.round(number).toLocaleString("en-US");

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function duration(seconds) {
  if (seconds < 90) return `${count(seconds)} s`;
  if (seconds < 5400) return `${count(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${count(seconds / 86400)} days`;
}

function facts(pairs) {
  return pairs
    .filter(([, value]) => value)
    .map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
}

// A column is [heading, row => text, class name].
function table(columns, rows, classOf, ifEmpty) {
  if (!rows.length) return element("p", { className: "muted" }, ifEmpty);
  const heads = columns.map(([name, , className = ""]) => element("th", { className }, name));
  const cells = (row) =>
    columns.map(([, text, className = ""]) =>
      element("td", { className, title: text(row) }, text(row)),
    );
  const lines = rows.map((row) => element("tr", { className: classOf(row) }, ...cells(row)));
  return element("table", {}, element("tr", {}, ...heads), ...lines);
}

function ledger(records) {
  const states = ["done", "pending", "skipped", "todo"];
  const parts = states.map((state) => {
    const part = element("span", { className: state });
    part.style.flex = `${records[state]} 0 ${records[state] ? 2 : 0}px`;
    return part;
  });
  const labels = states.map((state) =>
    element("span", {}, element("i", { className: state }), `${count(records[state])} ${state}`),
  );
  return [
    element("div", { className: "bar" }, ...parts),
    element("div", { className: "legend" }, ...labels),
  ];
}

// One failed task among thousands must still show, so a cell has the colour of its worst.
function taskMap({ cells, tasks_per_cell, status }) {
  const states = ["failed", "pending", "todo", "done"];
  const squares = cells.map((cell) =>
    element("i", {
      className: states.find((state) => cell[state]),
      title: states.map((state) => `${count(cell[state])} ${state}`).join(", "),
    }),
  );
  const scale = tasks_per_cell > 1 ? `, ${count(tasks_per_cell)} to a square` : "";
  const title = `${count(status.tasks.total)} tasks in the pass's order${scale}`;
  const map = element("div", { className: "map", role: "img", ariaLabel: title }, ...squares);
  return element("div", {}, element("h3", {}, title), map);
}

function chart(samples) {
  const peak = Math.max(0, ...samples);
  const width = Math.max(samples.length - 1, 1);
  const points = samples.map((n, i) => `${i},${100 - (96 * n) / (peak || 1)}`).join(" ");
  const plot = shape(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none" },
    shape("polygon", { points: `0,100 ${points} ${width},100` }),
    shape("polyline", { points }),
  );
  const ends = [`${duration(samples.length)} ago`, "now"].map((text) => element("small", {}, text));
  const title = element("h3", {}, `Records per second, from 0 to ${count(peak)}`);
  return element("div", {}, title, plot, element("div", { className: "axis" }, ...ends));
}

function datasetCard(dataset) {
  const { records, pass, lost_records, bad_files, lost_files, lost_bytes } = dataset.status;
  const recent = dataset.throughput.slice(-RATE_SECONDS);
  const moving = recent.slice(Math.max(0, recent.findIndex(Boolean)));
  const rate = moving.reduce((sum, n) => sum + n, 0) / (moving.length || 1);
  const left = records.todo + records.pending;
  const summary = facts([
    ["Pass", `${pass}`],
    ["Progress", `${left ? Math.floor(100 - (100 * left) / records.total) : 100}%`],
    ["Time left", !left ? "done" : rate ? duration(left / rate) : "unknown"],
    ["Records/s", count(rate)],
    ["Lost in all passes", lost_records && count(lost_records)],
    ["Files left out", bad_files.length && count(bad_files.length)],
    ["Data left out", lost_files && `${count(lost_bytes)} bytes in ${count(lost_files)} files`],
  ]);
  return element(
    "section",
    { className: "card" },
    element("h2", {}, dataset.name),
    element("dl", { className: "facts" }, ...summary),
    ...ledger(records),
    element("div", { className: "pair" }, taskMap(dataset), chart(dataset.throughput)),
  );
}

function showJob(job) {
  const model = (m) => m && m.name + (m.metric === undefined ? "" : ` (${m.metric})`);
  const bounds = job.max_nodes ? ` of ${job.min_nodes} to ${job.max_nodes}` : "";
  byId("job-id").textContent = job.job_id;
  byId("notice").textContent = job.stopped ? `Stopped: ${job.stopped}` : (job.waiting ?? "");
  byId("notice").hidden = !byId("notice").textContent;
  byId("job").replaceChildren(
    ...facts([
      ["Phase", job.phase],
      ["Trainers", job.working ? "working" : "idle"],
      ["Mode", job.mode],
      ["Nodes", `${count(job.nodes)}${bounds}`],
      ["Saving", job.saver],
      ["Latest model", model(job.latest_model)],
      ["Best model", model(job.best_model)],
    ]),
  );
}

function showMix(sources) {
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const columns = [
    ["Source", (s) => s.name],
    ["Weight", (s) => (s.mix.weight ? percent(s.mix.weight) : "paused"), "number"],
    ["Share so far", (s) => percent(s.share), "number"],
    ["Passes", (s) => (Math.floor(100 * s.passes + 1e-6) / 100).toFixed(2), "number"],
    ["Records", (s) => count(s.mix.records), "number"],
    ["Loader", (s) => s.owner],
  ];
  byId("mix-card").hidden = !sources.length;
  byId("mix").replaceChildren(table(columns, sources, () => "", ""));
}

function showTrainers({ trainers, trainer_count }) {
  const gone = (t) => t.state === "left" || t.state === "lost";
  const shown = trainers.filter((t) => !gone(t)).length;
  const columns = [
    ["Name", (t) => t.trainer],
    ["State", (t) => (t.straggler ? "straggler" : t.state)],
    ["Rank", (t) => `${t.rank ?? ""}`, "number"],
    ["Records/s", (t) => count(t.records_per_second), "number"],
    ["Leases", (t) => count(t.leases), "number"],
    ["Last heard", (t) => `${duration(t.silent_ms / 1000)} ago`, "number"],
    ["Host", (t) => t.profile.host],
    ["Device", (t) => t.profile.device],
    ["Model", (t) => t.profile.model],
  ];
  const classOf = (t) => (t.straggler ? "straggler" : gone(t) ? "muted" : "");
  byId("trainer-count").textContent =
    shown < trainer_count ? `${shown} of ${count(trainer_count)}, stragglers first` : shown;
  byId("trainers").replaceChildren(table(columns, trainers, classOf, "None has joined."));
}

function showSkipped(datasets) {
  const rows = datasets.flatMap(({ name, skipped, status }) => [
    ...skipped.map((entry) => ({ name, ...entry })),
    ...status.bad_files.slice(0, 20).map((reason) => ({ name, reason })),
  ]);
  const columns = [
    ["Dataset", (s) => s.name],
    ["Pass", (s) => `${s.pass ?? "all"}`, "number"],
    ["File", (s) => s.path?.split("/").pop() ?? ""],
    ["Offset", (s) => `${s.offset ?? ""}`, "number"],
    ["Records", (s) => (s.records ? count(s.records) : "all"), "number"],
    ["Reason", (s) => s.reason],
  ];
  byId("skipped").replaceChildren(table(columns, rows, () => "", "Nothing was skipped."));
}

async function get(path) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(10000) });
  byId("login").hidden = response.status !== 401;
  if (response.ok) return response;
  throw new Error(response.status === 401 && !token ? "" : (await response.json()).error.message);
}

function showProblem(error) {
  byId("problem").textContent = error?.message ? `No news from the master: ${error.message}` : "";
  byId("problem").hidden = !byId("problem").textContent;
  byId("main").classList.toggle("outdated", Boolean(error));
}

async function refresh() {
  const overview = await (await get("overview")).json();
  const more = overview.dataset_count - overview.datasets.length;
  const scrolled = [...document.querySelectorAll(".scroll")].map((box) => [box, box.scrollLeft]);
  showJob(overview.job);
  byId("datasets").replaceChildren(
    ...overview.datasets.map(datasetCard),
    more ? element("p", { className: "muted" }, `${count(more)} more in /v1/Status`) : "",
  );
  showMix(overview.mixed);
  showTrainers(overview);
  showSkipped(overview.datasets);
  for (const [box, left] of scrolled) box.scrollLeft = left;
  byId("main").hidden = byId("download").hidden = false;
  showProblem(null);
}

async function keepFresh() {
  if (!document.hidden) await refresh().catch(showProblem);
  setTimeout(keepFresh, REFRESH_MS);
}

async function download() {
  const href = URL.createObjectURL(await (await get("results.csv")).blob());
  element("a", { href, download: "results.csv" }).click();
  URL.revokeObjectURL(href);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  refresh().catch(showProblem);
});
byId("download").addEventListener("click", () => download().catch(showProblem));
keepFresh();
