// Traversal of the open workflow across subgraph boundaries, and notification of its changes.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const CHANGE_DEBOUNCE_MS = 200;
const WORKFLOW_POLL_INTERVAL_MS = 500;

const changeListeners = [];
const openedInstancesBySubgraph = new WeakMap();
let changeTimeoutId;

export const isHaaNodeId = (nodeId) => Boolean(nodeId?.startsWith("HAA"));
export const isHaaNode = (node) => isHaaNodeId(node.comfyClass);
export const isPrimitiveNode = (node) => Boolean((node.comfyClass ?? node.type)?.startsWith("Primitive"));

/**
 * Return `{executionId, node, parents}` for each node in `graph` or in its subgraphs. `parents` are the enclosing
 * subgraph nodes, outermost first. A node of a subgraph is listed once for each instance of that subgraph.
 */
export function listNodes(graph = app.rootGraph, parents = []) {
  return graph.nodes.flatMap((node) => [
    { executionId: [...parents, node].map(({ id }) => id).join(":"), node, parents },
    ...(node.subgraph ? listNodes(node.subgraph, [...parents, node]) : []),
  ]);
}

function listLinks(graph) {
  return graph ? [...graph.links.values()] : [];
}

export function findInputLink(node, input) {
  const inputIndex = node.inputs.indexOf(input);
  return listLinks(node.graph).find((link) => link.target_id === node.id && link.target_slot === inputIndex);
}

/** Return the instance of `subgraph` that the user entered last, or else its first instance. */
function findSubgraphInstance(subgraph) {
  const instances = listNodes().map(({ node }) => node).filter((node) => node.subgraph === subgraph);
  return instances.find((node) => node === openedInstancesBySubgraph.get(subgraph)) ?? instances[0];
}

/**
 * Return the widget that gives `input` of `node` its value: the input's own, the one that it is promoted to, or that of
 * a primitive node. Returns undefined if another node computes the value.
 */
export function findSourceWidget(node, input) {
  const link = findInputLink(node, input);
  if (!link) return node.getWidgetFromSlot(input);
  if (link.originIsIoNode) {
    const instance = findSubgraphInstance(node.graph);
    return instance && findSourceWidget(instance, instance.inputs[link.origin_slot]);
  }
  const originNode = node.graph.getNodeById(link.origin_id);
  return originNode && isPrimitiveNode(originNode) ? originNode.widgets?.[0] : undefined;
}

function listLinkTargets(graph, isSelected) {
  return listLinks(graph).filter(isSelected).flatMap((link) => {
    const node = graph.getNodeById(link.target_id);
    const input = node?.inputs[link.target_slot];
    return input ? listInputTargets(node, input) : [];
  });
}

/** Return `{node, input}` for each ordinary node that reads `input` of `node`, which may be a subgraph node. */
export function listInputTargets(node, input) {
  if (!node.subgraph) return [{ node, input }];
  const inputIndex = node.inputs.indexOf(input);
  return listLinkTargets(node.subgraph, (link) => link.originIsIoNode && link.origin_slot === inputIndex);
}

/** Return `{node, input}` for each ordinary node that reads an output of `node`. */
export function listOutputTargets(node) {
  return listLinkTargets(node.graph, (link) => link.origin_id === node.id);
}

/** Make the workflow's current state an undo step, and persist it. */
export function captureWorkflowState() {
  const tracker = app.extensionManager.workflow.activeWorkflow?.changeTracker;
  // Front end 1.37 has only checkState, which later versions deprecate.
  (tracker?.captureCanvasState ?? tracker?.checkState)?.call(tracker);
}

/** Call `listener`, debounced, when the open workflow or its uploads have changed. */
export function addGraphChangeListener(listener) {
  changeListeners.push(listener);
}

export function notifyGraphChange() {
  clearTimeout(changeTimeoutId);
  changeTimeoutId = setTimeout(() => changeListeners.forEach((listener) => listener()), CHANGE_DEBOUNCE_MS);
}

/** Wrap `target[methodName]`, which may be undefined, so that `listener` runs after it with the same arguments. */
export function addAfterHook(target, methodName, listener) {
  const originalMethod = target[methodName];
  target[methodName] = function (...args) {
    const result = originalMethod?.apply(this, args);
    listener(...args);
    return result;
  };
}

app.registerExtension({
  name: "haa.graphChanges",
  nodeCreated(node) {
    if (!isHaaNode(node)) return;
    addAfterHook(node, "onAdded", notifyGraphChange);
    for (const widget of node.widgets ?? []) addAfterHook(widget, "callback", notifyGraphChange);
  },
  afterConfigureGraph: notifyGraphChange,
  setup() {
    api.addEventListener("graphChanged", notifyGraphChange);
    app.canvas.canvas.addEventListener("subgraph-opened", ({ detail }) => {
      openedInstancesBySubgraph.set(detail.subgraph, detail.fromNode);
      notifyGraphChange();
    });
    // Newer front ends keep one graph for each tab, and send extensions no event when the active tab changes.
    let workflowId;
    setInterval(() => {
      if (app.rootGraph.id !== workflowId) notifyGraphChange();
      workflowId = app.rootGraph.id;
    }, WORKFLOW_POLL_INTERVAL_MS);
  },
});
