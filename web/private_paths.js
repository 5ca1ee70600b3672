// An absolute path contains the user's name, so a path widget stores a random token, and no exported workflow has the path.
// The token-to-path map is in localStorage. Each prompt sends the entries that it uses in `_meta.haa_paths`.
import { app } from "../../scripts/app.js";
import {
  addGraphChangeListener,
  findInputLink,
  isHaaNode,
  isPrimitiveNode,
  listInputTargets,
  listNodes,
  listOutputTargets,
  notifyGraphChange,
} from "./graph.js";
import { createElement, Panel } from "./page.js";
import { generateRandomKey } from "./requests.js";

const PATH_INPUT_NAMES = ["folder", "output_folder", "only_people", "except_people"];
const PATHS_STORAGE_KEY = "haa.paths";
const PRIVATE_PATH_PATTERN = /^\s*"?([/\\~]|[a-z]:|\.\.[/\\]\.\.)/i;
const PANEL_HEIGHT_PIXELS = 40;

const panelsByNode = new WeakMap();

/** Another pack's node cannot resolve a token, so a value that it also reads is not a path of this pack. */
function arePathTargets(targets) {
  return targets.length > 0 && targets.every(({ node, input }) => isHaaNode(node) && PATH_INPUT_NAMES.includes(input.name));
}

function listPathInputs(node) {
  return node.inputs?.filter((input) => input.widget && arePathTargets(listInputTargets(node, input))) ?? [];
}

/** Return the widgets of `node` that hold a path for this pack: its own, promoted ones, or that of a primitive node. */
function listPathWidgets(node) {
  if (isPrimitiveNode(node)) return arePathTargets(listOutputTargets(node)) ? (node.widgets?.slice(0, 1) ?? []) : [];
  return listPathInputs(node).map((input) => node.getWidgetFromSlot(input)).filter(Boolean);
}

/** Return the values of the path widgets of `node`, except those that a link overrides. */
export function listActivePathValues(node) {
  const linkedInputs = listPathInputs(node).filter((input) => findInputLink(node, input));
  const overriddenWidgets = linkedInputs.map((input) => node.getWidgetFromSlot(input));
  return listPathWidgets(node).filter((widget) => !overriddenWidgets.includes(widget)).map((widget) => widget.value);
}

function loadPathsByToken() {
  return JSON.parse(localStorage.getItem(PATHS_STORAGE_KEY) ?? "{}");
}

/** Return the paths of the tokens among `values`, by token. */
export function resolveTokens(values) {
  return Object.fromEntries(Object.entries(loadPathsByToken()).filter(([token]) => values.includes(token)));
}

/** Return the token for a private path, storing a new one if necessary. Any other `value` is returned unchanged. */
function tokenizePath(value) {
  if (typeof value !== "string" || !PRIVATE_PATH_PATTERN.test(value)) return value;
  const pathsByToken = loadPathsByToken();
  const existingToken = Object.keys(pathsByToken).find((token) => pathsByToken[token] === value);
  const token = existingToken ?? `private:${generateRandomKey()}`;
  localStorage.setItem(PATHS_STORAGE_KEY, JSON.stringify({ ...pathsByToken, [token]: value }));
  return token;
}

/** Tokenize during serialization too, for a path that is still being typed or that a script has set. */
function addSerializationHook(nodeOrPrototype) {
  const { serialize } = nodeOrPrototype;
  nodeOrPrototype.serialize = function (...args) {
    const serializedNode = serialize.apply(this, args);
    const paths = listPathWidgets(this).map((widget) => widget.value);
    for (const values of [serializedNode.widgets_values, serializedNode.widgets_values_named]) {
      for (const [key, value] of Object.entries(values ?? {})) {
        if (paths.includes(value)) values[key] = tokenizePath(value);
      }
    }
    return serializedNode;
  };
}

/** Tokenize `prompt` in place. A promoted value reaches it without a call to any widget's `serializeValue`. */
function tokenizePrompt(prompt, graph) {
  for (const { executionId, node } of listNodes(graph)) {
    const inputs = prompt[executionId]?.inputs ?? {};
    for (const { name } of listPathWidgets(node)) {
      if (name in inputs) inputs[name] = tokenizePath(inputs[name]);
    }
  }
}

function tokenizeWidgets() {
  // An input inside a node or a side panel updates its widget on every keystroke, so it is tokenized on blur.
  // The canvas's `.graphdialog` input updates it only on submit.
  const focusedInput = document.querySelector(":is(input, textarea):focus:not(.graphdialog *)");
  focusedInput?.addEventListener("blur", notifyGraphChange, { once: true });
  for (const { node } of listNodes()) {
    for (const widget of listPathWidgets(node)) {
      const token = widget.value === focusedInput?.value ? widget.value : tokenizePath(widget.value);
      if (token !== widget.value) widget.value = token;
    }
    if (isHaaNode(node) || node.subgraph) renderPaths(node);
  }
}

function renderPaths(node) {
  if (!panelsByNode.has(node)) panelsByNode.set(node, new Panel(node, "haa-path", { canGrow: false }));
  const paths = Object.values(resolveTokens(listActivePathValues(node)));
  const createLines = () => paths.map((path) => createElement("p", {}, `${path} (kept out of the workflow)`));
  panelsByNode.get(node).render(paths, PANEL_HEIGHT_PIXELS, createLines);
}

addGraphChangeListener(tokenizeWidgets);

app.registerExtension({
  name: "haa.privatePaths",
  nodeCreated(node) {
    if (isHaaNode(node) || isPrimitiveNode(node) || node.subgraph) addSerializationHook(node);
  },
  setup() {
    // The front end does not call nodeCreated for its own primitive node.
    addSerializationHook(LiteGraph.registered_node_types.PrimitiveNode.prototype);
    const { graphToPrompt } = app;
    app.graphToPrompt = async function (graph, ...otherArgs) {
      const request = await graphToPrompt.call(this, graph, ...otherArgs);
      tokenizePrompt(request.output, graph);
      return request;
    };
  },
});
