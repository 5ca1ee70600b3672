// DOM utilities that the pack's scripts share. Strings are inserted as text nodes, never parsed as HTML.
import { app } from "../../scripts/app.js";

document.head.append(createElement("link", { rel: "stylesheet", href: new URL("panels.css", import.meta.url).href }));

// Nodes 2.0 sends wheel events to the canvas in the capture phase, so only an earlier listener lets a panel scroll.
window.addEventListener(
  "wheel",
  (event) => {
    const panel = event.target.closest?.(".haa-node-panel");
    const isZoomGesture = event.ctrlKey || event.metaKey;
    if (panel && panel.scrollHeight > panel.clientHeight && !isZoomGesture) event.stopPropagation();
  },
  { capture: true, passive: true },
);

/** Create an element with `properties`. Falsy `children` are omitted. */
export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function createButton(label, onclick, properties) {
  return createElement("button", { type: "button", onclick, ...properties }, label);
}

export function createWarning(text) {
  return createElement("p", { className: "haa-warning" }, text);
}

export function createTable([headerCells, ...rows]) {
  const createRow = (tagName, cells) => createElement("tr", {}, ...cells.map((cell) => createElement(tagName, {}, cell)));
  return createElement("table", {}, createRow("th", headerCells), ...rows.map((cells) => createRow("td", cells)));
}

/** A scrolling DOM widget that is not serialized into workflows or prompts, and is hidden while it is empty. */
export class Panel {
  #widget;
  #stateJson;
  #minHeight = 0;

  /** `name` must be unique in `node`. Unless `canGrow` is false, the panel also fills the node's free height. */
  constructor(node, className, { name = className, canGrow = true } = {}) {
    Object.assign(this, { node, name, canGrow });
    this.container = createElement("div", { className: `haa-panel haa-node-panel ${className}` });
    // Drag events over a DOM widget do not reach the canvas, so ComfyUI would open the dropped file as a workflow.
    this.container.ondragover = (event) => {
      if (node.onDragOver?.(event)) event.preventDefault();
    };
    this.container.ondrop = (event) => {
      if (!node.onDragDrop?.(event)) return;
      event.preventDefault();
      event.stopPropagation();
      app.dragOverNode = null;
    };
  }

  /**
   * Display the result of `createChildren()` in at least `minHeight` pixels. Does nothing if `state` is unchanged as
   * JSON, because replacing the elements would reset the scroll position and discard a click in progress.
   */
  render(state, minHeight, createChildren) {
    const stateJson = JSON.stringify([state]);
    if (stateJson === this.#stateJson) return;
    this.#stateJson = stateJson;
    this.container.replaceChildren(...createChildren().filter(Boolean));
    const isEmpty = this.container.children.length === 0;
    if (isEmpty && !this.#widget) return;

    this.#minHeight = isEmpty ? 0 : minHeight;
    this.container.style.minHeight = `${this.#minHeight}px`;
    this.#widget ??= this.#addWidget();
    this.#widget.hidden = isEmpty;
    this.#widget.options.hidden = isEmpty;
    const requiredHeight = this.node.computeSize()[1];
    if (this.node.size[1] < requiredHeight) this.node.setSize([this.node.size[0], requiredHeight]);
    this.node.setDirtyCanvas(true, true);
  }

  #addWidget() {
    const margin = 10;
    const getMinHeight = () => this.#minHeight && this.#minHeight + 2 * margin;
    const getMaxHeight = this.canGrow ? undefined : getMinHeight;
    const options = { serialize: false, hideOnZoom: false, margin, getMinHeight, getMaxHeight };
    const widget = this.node.addDOMWidget(this.name, "haa-panel", this.container, options);
    widget.serialize = false;
    return widget;
  }
}
