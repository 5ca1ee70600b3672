// The prompt as the server receives it. The server removes the private data before ComfyUI stores the job.
import { app } from "../../scripts/app.js";
import { isHaaNodeId } from "./graph.js";
import { resolveTokens } from "./private_paths.js";
import { getOwnerSecret } from "./requests.js";

/** Return a copy of `prompt` with the owner's secret and the tokens' paths. Export (API) saves the original. */
export function attachPrivateData(prompt) {
  const entries = Object.entries(prompt).map(([nodeId, node]) => {
    const paths = resolveTokens(Object.values(node.inputs));
    if (!isHaaNodeId(node.class_type) && Object.keys(paths).length === 0) return [nodeId, node];
    return [nodeId, { ...node, _meta: { ...node._meta, haa_owner: getOwnerSecret(), haa_paths: paths } }];
  });
  return Object.fromEntries(entries);
}

/**
 * Return `{prompt, targets}` for the open workflow.
 * `targets` are the ids of the output nodes of a partial execution, or undefined for the whole graph.
 */
export async function createJob(targets) {
  const { output } = await app.graphToPrompt();
  return { prompt: attachPrivateData(output), targets };
}
