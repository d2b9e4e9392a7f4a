// The top of the page: how the job is, for someone who has ten seconds.

import { element } from "./dom.js";
import { card, count, counted, duration, facts, notice, percent } from "./parts.js";

export const WAITING_TOO_MUCH = 0.1;

export const processName = ({ rank, name, host }) =>
  rank === undefined ? name : `rank ${rank}${host ? ` on ${host}` : ""}`;

function endNotice({ job, ending, workers }) {
  const { failed, records, lost_records, lost_files, duration_ms } = ending;
  const by = workers.total ? ` by ${counted(workers.total, "trainer")}` : "";
  const totals = `${counted(records, "record")} consumed${by} in ${duration(duration_ms / 1000)}.`;
  const losses = [
    lost_records && `${counted(lost_records, "record")} skipped`,
    lost_files && `${counted(lost_files, "file")} left out`,
  ].filter(Boolean);
  const lost = losses.length ? `Lost: ${losses.join(", ")}.` : "Nothing was lost.";
  const [kind, heading] = failed
    ? ["bad", "The job failed"]
    : losses.length
      ? ["warning", "The job finished, with data lost"]
      : ["good", "The job finished"];
  return notice(kind, heading, `${totals} ${lost}`, `Reason: ${job.stopped}.`);
}

function troubleNotices({ job, trainer_counts, loaders }) {
  const { stalled } = trainer_counts;
  const waits = loaders.rows
    .filter(({ slowest }) => slowest.waiting >= WAITING_TOO_MUCH)
    .map(
      ({ slowest: s }) =>
        `${s.dataset}: ${processName(s)} waits ${percent(s.waiting)} of the time.`,
    );
  return [
    job.waiting && notice("warning", `The job is ${job.waiting}`),
    stalled &&
      notice("bad", `${counted(stalled, "trainer")} ${stalled === 1 ? "has" : "have"} stalled`),
    waits.length && notice("warning", "Training is waiting for data", ...waits),
  ];
}

export function jobCards(overview) {
  const { job, ending, trainer_counts: trainers } = overview;
  const model = (m) => m && m.name + (m.metric === undefined ? "" : ` (${m.metric})`);
  const bounds = job.max_nodes ? ` of ${job.min_nodes} to ${job.max_nodes}` : "";
  const live = [
    ["Phase", job.phase],
    ["Trainers", `${count(trainers.present)}, ${job.working ? "at work" : "idle"}`],
    ["Nodes", `${count(job.nodes)}${bounds}`],
    ["Stragglers", trainers.stragglers && count(trainers.stragglers), "warning"],
  ];
  const summary = facts([
    ...(ending ? [] : live),
    ["Trainers lost", trainers.lost && count(trainers.lost), "bad"],
    ["Mode", job.mode],
    ["Saving", job.saver],
    ["Latest model", model(job.latest_model)],
    ["Best model", model(job.best_model)],
  ]);
  const notices = ending ? endNotice(overview) : troubleNotices(overview);
  return [element("div", { id: "notices" }, notices), card("job", summary)];
}
