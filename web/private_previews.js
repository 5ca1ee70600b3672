// ComfyUI's "Preview as Text" node serializes its last text into Export (API), and so into the next prompt and its PNG files.
// Downstream of this pack's nodes that text contains the photos' file names, so it is removed.
import { app } from "../../scripts/app.js";
import { isHaaNodeId } from "./graph.js";

function dependsOnHaaNode(prompt, nodeId, visitedIds = new Set()) {
  const node = prompt[nodeId];
  if (!node || visitedIds.has(nodeId)) return false;
  visitedIds.add(nodeId);
  if (isHaaNodeId(node.class_type)) return true;
  const links = Object.values(node.inputs).filter(Array.isArray);
  return links.some(([sourceId]) => dependsOnHaaNode(prompt, sourceId, visitedIds));
}

app.registerExtension({
  name: "haa.privatePreviews",
  setup() {
    const { graphToPrompt } = app;
    app.graphToPrompt = async function (...args) {
      const request = await graphToPrompt.apply(this, args);
      for (const [nodeId, node] of Object.entries(request.output)) {
        if (node.class_type !== "PreviewAny") continue;
        // A node that was disconnected after an execution still has that execution's text.
        if (!node.inputs.source || dependsOnHaaNode(request.output, nodeId)) {
          node.inputs = { source: node.inputs.source };
        }
      }
      return request;
    };
  },
});
