// The elements that display one summary. nodes/server/summary_routes.py defines its fields.
import { api } from "../../scripts/api.js";
import { createButton, createElement, createTable, createWarning } from "./page.js";
import { fetchRoute } from "./requests.js";

const VERDICT_CSS_CLASSES = { protected: "good", "not protected": "bad" };
const HEIGHT_PIXELS = { padding: 16, refusal: 72, verdict: 34, buttons: 34, line: 24, images: 120 };
const MAX_VISIBLE_LINES = 4;

export const EMPTY_SUMMARY = {
  key: null,
  lines: [],
  warnings: [],
  verdicts: {},
  table: [],
  image_groups: [],
  report: null,
  files: 0,
  outdated: false,
  refusal: null,
};

function buildResourceUrl(summaryKey, resource) {
  return api.apiURL(`/haa/summaries/${summaryKey}/${resource}`);
}

function createVerdict(subject, verdict, isOutdated) {
  const className = `haa-verdict ${isOutdated ? "outdated" : (VERDICT_CSS_CLASSES[verdict] ?? "unsure")}`;
  return createElement("p", { className }, subject && `${subject}: `, createElement("strong", {}, verdict));
}

function createActions({ key, report: reportName, files: fileCount }) {
  const errorLine = createWarning();

  function openReport() {
    window.open(buildResourceUrl(key, `report/${encodeURIComponent(reportName)}`), "_blank", "noopener");
  }

  async function downloadFiles() {
    const abortController = new AbortController();
    try {
      // Check the status first: the browser would save an error response as the archive.
      await fetchRoute(`summaries/${key}/files`, { signal: abortController.signal });
      abortController.abort();
      createElement("a", { href: buildResourceUrl(key, "files"), download: "haa.zip" }).click();
    } catch (error) {
      errorLine.textContent = error.message;
    }
  }

  const buttons = [];
  if (reportName) buttons.push(createButton("Open the private report", openReport));
  if (fileCount > 0) buttons.push(createButton(`Download all (${fileCount})`, downloadFiles));
  if (buttons.length === 0) return [];
  return [createElement("div", { className: "haa-buttons" }, ...buttons), errorLine];
}

function createImageGroup(summaryKey, { label, images: imageIndices }) {
  const links = imageIndices.map((index) => {
    const url = buildResourceUrl(summaryKey, `images/${index}`);
    const image = createElement("img", { src: url, alt: `${label || "Image"} ${index + 1}`, loading: "lazy", draggable: false });
    return createElement("a", { href: url, target: "_blank", rel: "noopener", draggable: false }, image);
  });
  return createElement("figure", {}, label && createElement("figcaption", {}, label), createElement("div", {}, ...links));
}

export function createSummaryElements(summary) {
  const imageGroups = summary.image_groups.map((group) => createImageGroup(summary.key, group));
  return [
    summary.refusal && createElement("p", { className: "haa-refusal", role: "alert" }, summary.refusal.message),
    summary.outdated && createElement("p", { className: "haa-outdated" }, "Out of date: run again"),
    ...Object.entries(summary.verdicts).map(([subject, verdict]) => createVerdict(subject, verdict, summary.outdated)),
    ...createActions(summary),
    ...summary.warnings.map((warning) => createWarning(warning)),
    imageGroups.length > 0 && createElement("div", { className: "haa-image-groups" }, ...imageGroups),
    summary.table.length > 0 && createTable(summary.table),
    ...summary.lines.map((line) => createElement("p", {}, line)),
  ];
}

/** Return the height in pixels that shows the start of `summary`; the rest scrolls. */
export function computeSummaryHeight({ refusal, verdicts, report, files, image_groups: imageGroups, warnings, lines }) {
  const heights = [
    HEIGHT_PIXELS.padding,
    refusal ? HEIGHT_PIXELS.refusal : 0,
    HEIGHT_PIXELS.verdict * Object.keys(verdicts).length,
    report || files ? HEIGHT_PIXELS.buttons : 0,
    imageGroups.length > 0 ? HEIGHT_PIXELS.images : 0,
    HEIGHT_PIXELS.line * Math.min(MAX_VISIBLE_LINES, warnings.length + lines.length),
  ];
  return heights.reduce((sum, height) => sum + height);
}
