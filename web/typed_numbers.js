// The front end rounds a number widget's value to its step, which turns a small weight into 0 and disables the term.
import { app } from "../../scripts/app.js";
import { isHaaNode } from "./graph.js";

// The newer node renderer rounds the value to the displayed precision.
const MIN_DECIMAL_PLACES = 6;
const SIGNIFICANT_DIGITS = 12;

function formatValue(widget) {
  if (widget.computedDisabled) return "";
  return String(Number(Number(widget.value).toPrecision(SIGNIFICANT_DIGITS)));
}

app.registerExtension({
  name: "haa.typedNumbers",
  nodeCreated(node) {
    if (!isHaaNode(node)) return;
    for (const widget of node.widgets ?? []) {
      const isFloatWidget = widget.type === "number" && widget.options.precision;
      if (!isFloatWidget) continue;
      Object.assign(widget.options, { round: 0, precision: Math.max(MIN_DECIMAL_PLACES, widget.options.precision) });
      Object.defineProperty(widget, "_displayValue", { get: () => formatValue(widget), configurable: true });
    }
  },
});
