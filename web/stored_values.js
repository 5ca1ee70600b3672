// After an execution, the front end appends a node's live preview and report to its `widgets_values`.
// They would leak file names into a shared workflow, and be loaded into any widget that a later release appends.
import { app } from "../../scripts/app.js";
import { isHaaNode } from "./graph.js";

const MODEL_FILE_PATTERN = /\.(onnx|safetensors|sft|ckpt|pth?)$/;
// The server still accepts these, but offers them in no menu.
const UNLISTED_PRESETS = ["subtle"];

function hasValidValue(widget, defaultValue) {
  if (typeof widget.value !== typeof defaultValue) return false;
  if (widget.type !== "combo") return true;
  if (widget.name === "preset" && UNLISTED_PRESETS.includes(widget.value)) return true;
  // The name of a model that is not installed is kept, so that the validation error can report it.
  return widget.options.values.includes(widget.value) || MODEL_FILE_PATTERN.test(widget.value);
}

app.registerExtension({
  name: "haa.storedValues",
  nodeCreated(node) {
    if (!isHaaNode(node)) return;
    const inputWidgets = node.widgets?.filter((widget) => widget.serialize !== false) ?? [];
    const defaultsByWidget = new Map(inputWidgets.map((widget) => [widget, widget.value]));
    const optionalInputs = node.constructor.nodeData.input.optional ?? {};
    const { onConfigure, onSerialize } = node;
    node.onConfigure = function (...args) {
      for (const [widget, defaultValue] of defaultsByWidget) {
        if (widget.name in optionalInputs && !hasValidValue(widget, defaultValue)) widget.value = defaultValue;
      }
      return onConfigure?.apply(this, args);
    };
    node.onSerialize = function (serializedNode) {
      serializedNode.widgets_values?.splice(inputWidgets.length);
      for (const name of Object.keys(serializedNode.widgets_values_named ?? {})) {
        if (!inputWidgets.some((widget) => widget.name === name)) delete serializedNode.widgets_values_named[name];
      }
      return onSerialize?.call(this, serializedNode);
    };
  },
});
