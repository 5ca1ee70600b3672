// Gives an upload panel to each node that reads a directory of photos, and to each subgraph node that promotes one.
import { app } from "../../scripts/app.js";
import { collectDroppedFiles } from "./dropped_files.js";
import { addGraphChangeListener, listInputTargets, listNodes } from "./graph.js";
import { listActivePathValues } from "./private_paths.js";
import { fetchJson } from "./requests.js";
import { parseBatchKey, UploadPanel } from "./upload_panel.js";

const UPLOAD_NODE_IDS = ["HAALoadPhotos", "HAAProtectAlbum"];
const UPLOAD_INPUT_NAME = "folder";

const panelsByNode = new WeakMap();
let latestRequestId = 0;

function isUploadTarget({ node, input }) {
  return UPLOAD_NODE_IDS.includes(node.comfyClass) && input.name === UPLOAD_INPUT_NAME;
}

function addDropHandlers(node) {
  const findDropPanel = () => panelsByNode.get(node).find((panel) => !panel.isHidden);
  node.onDragOver = (event) => Boolean(findDropPanel() && event.dataTransfer?.types.includes("Files"));
  node.onDragDrop = (event) => {
    if (!node.onDragOver(event)) return false;
    const hoveredPanel = panelsByNode.get(node).find(({ panel }) => panel.container.contains(event.target));
    (hoveredPanel ?? findDropPanel()).uploadFiles(collectDroppedFiles(event.dataTransfer));
    return true;
  };
}

/** Create the missing panels of `node`, hide those of inputs that are no longer promoted, and return the others. */
function updatePanels(node) {
  const inputs = node.inputs?.filter((input) => listInputTargets(node, input).some(isUploadTarget)) ?? [];
  if (inputs.length > 0 && !panelsByNode.has(node)) {
    panelsByNode.set(node, []);
    addDropHandlers(node);
  }
  const panels = panelsByNode.get(node) ?? [];
  for (const { name } of inputs) {
    if (!panels.some((panel) => panel.inputName === name)) panels.push(new UploadPanel(node, name));
  }
  const activePanels = panels.filter((panel) => inputs.some(({ name }) => name === panel.inputName));
  for (const panel of panels) {
    if (!activePanels.includes(panel)) panel.hide();
  }
  return activePanels;
}

/** Undo and a deleted node leave a batch that no widget names, so every panel offers to use or remove those. */
async function refreshPanels() {
  const requestId = ++latestRequestId;
  const nodes = [...new Set(listNodes().map(({ node }) => node))];
  const panels = nodes.flatMap(updatePanels);
  if (panels.length === 0) return;
  // If the server is unreachable, each panel's own request reports it.
  const { batches } = await fetchJson("uploads").catch(() => ({ batches: [] }));
  if (requestId !== latestRequestId) return;
  const usedKeys = [...nodes.flatMap(listActivePathValues).map(parseBatchKey), ...panels.map((panel) => panel.batchKey)];
  const unusedBatches = batches.filter(({ key }) => !usedKeys.includes(key));
  for (const panel of panels) panel.refresh(unusedBatches);
}

addGraphChangeListener(refreshPanels);

app.registerExtension({
  name: "haa.uploads",
  nodeCreated(node) {
    if (UPLOAD_NODE_IDS.includes(node.comfyClass)) updatePanels(node);
  },
});
