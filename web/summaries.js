// Displays each node's last summary and its refusal, on that node and on the subgraph nodes that contain it.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { addGraphChangeListener, isHaaNode, listNodes, notifyGraphChange } from "./graph.js";
import { createJob } from "./jobs.js";
import { createElement, Panel } from "./page.js";
import { fetchJson, postJson } from "./requests.js";
import { computeSummaryHeight, createSummaryElements, EMPTY_SUMMARY } from "./summary_view.js";

const MAX_PANEL_HEIGHT_PIXELS = 400;

const panelsByNode = new WeakMap();
const statesByWorkflowId = new Map();

/** Return the open workflow's state. `summaries` and `refusals` are by execution id; `targets` are as in `createJob`. */
function getWorkflowState() {
  const workflowId = app.rootGraph.id;
  if (!statesByWorkflowId.has(workflowId)) {
    statesByWorkflowId.set(workflowId, { workflowId, summaries: {}, refusals: {}, targets: undefined, requestId: 0 });
  }
  return statesByWorkflowId.get(workflowId);
}

/** Sections with a refusal sort first, then those with a verdict, then those with a warning. */
function computeSortKey({ summary }) {
  return [summary.refusal, Object.keys(summary.verdicts).length, summary.warnings.length, true].findIndex(Boolean);
}

function renderSections(node, sections) {
  if (!panelsByNode.has(node)) {
    if (sections.length === 0) return;
    panelsByNode.set(node, new Panel(node, "haa-summary"));
  }
  const hasTitles = Boolean(node.subgraph) || sections.length > 1;
  const totalHeight = sections.reduce((sum, { summary }) => sum + computeSummaryHeight(summary), 0);
  const createSection = ({ title, summary }) =>
    createElement("section", {}, hasTitles && createElement("h3", {}, title), ...createSummaryElements(summary));
  panelsByNode.get(node).render(sections, Math.min(totalHeight, MAX_PANEL_HEIGHT_PIXELS), () => sections.map(createSection));
}

function renderSummaries() {
  const { summaries, refusals } = getWorkflowState();
  const entries = listNodes();
  const sectionsByNode = new Map(entries.map(({ node }) => [node, []]));
  for (const { executionId, node, parents } of entries) {
    if (!isHaaNode(node) || !(summaries[executionId] || refusals[executionId])) continue;
    const summary = { ...(summaries[executionId] ?? EMPTY_SUMMARY) };
    summary.refusal = refusals[executionId] ?? summary.refusal;
    const section = { title: `${node.title} (#${executionId})`, summary };
    for (const displayNode of [...parents, node]) sectionsByNode.get(displayNode).push(section);
  }
  for (const [node, sections] of sectionsByNode) {
    renderSections(node, sections.sort((first, second) => computeSortKey(first) - computeSortKey(second)));
  }
}

/** If the request fails, the job's own validation reports the same refusals. */
function fetchRefusals(job) {
  return postJson("preflight", job).then(({ refusals }) => refusals, () => ({}));
}

/** Display the refusals of `job`, a result of `createJob`, on their nodes, and return them. */
export async function validateJob(job) {
  const state = getWorkflowState();
  const refusals = await fetchRefusals(job);
  Object.assign(state, { refusals, targets: job.targets, requestId: state.requestId + 1 });
  renderSummaries();
  notifyGraphChange();
  return Object.values(refusals);
}

/** Return the server's summaries, compared with the open workflow, and those refusals of `state` that still apply. */
async function fetchState(state) {
  const query = { workflow: state.workflowId };
  const summaries = await fetchJson("summaries", { query });
  const refusedIds = Object.keys(state.refusals);
  // Creating a prompt runs other packs' widget hooks, so it is avoided if there is nothing to compare.
  if (Object.keys(summaries).length === 0 && refusedIds.length === 0) return { summaries, refusals: {} };
  // A graph that cannot be converted to a prompt makes every summary outdated.
  const job = await createJob(state.targets).catch(() => ({ prompt: {} }));
  const refusals = refusedIds.length > 0 ? await fetchRefusals(job) : {};
  return { summaries: await postJson("summaries", job, { query }), refusals };
}

/** A restarted server has no summaries, but the page still shows the stock nodes' images, so the text is kept. */
function retainSummaryText(summaries) {
  const entries = Object.entries(summaries).filter(([, { lines, warnings }]) => lines.length + warnings.length > 0);
  const copyText = ({ lines, warnings, verdicts, table }) => ({ ...EMPTY_SUMMARY, lines, warnings, verdicts, table, outdated: true });
  return Object.fromEntries(entries.map(([executionId, summary]) => [executionId, copyText(summary)]));
}

async function refreshSummaries() {
  const state = getWorkflowState();
  const requestId = ++state.requestId;
  if (listNodes().some(({ node }) => isHaaNode(node))) {
    // While the server is unreachable, no summary is known to be current.
    const { summaries, refusals } = await fetchState(state).catch(() => ({ summaries: {}, refusals: state.refusals }));
    if (requestId !== state.requestId || state !== getWorkflowState()) return;
    Object.assign(state, { summaries: { ...retainSummaryText(state.summaries), ...summaries }, refusals });
  }
  renderSummaries();
}

addGraphChangeListener(refreshSummaries);

app.registerExtension({
  name: "haa.summaries",
  setup() {
    for (const eventName of ["haa.summary", "status", "execution_error"]) api.addEventListener(eventName, notifyGraphChange);
  },
});
