// The upload buttons and thumbnails for one path input. Its widget names a batch, a directory of uploads on the server.
import { api } from "../../scripts/api.js";
import { captureWorkflowState, findSourceWidget, notifyGraphChange } from "./graph.js";
import { createButton, createElement, createWarning, Panel } from "./page.js";
import { buildOwnerPath, fetchJson, generateRandomKey } from "./requests.js";

const BATCH_PATH_PATTERN = /^haa_uploads\/([0-9a-f]{32})$/;
const SYSTEM_FILE_PATTERN = /^(\.DS_Store|\._.*|Thumbs\.db|desktop\.ini)$/i;
const MIN_PANEL_HEIGHT_PIXELS = 130;

let pendingUploads = Promise.resolve();

export function waitForUploads() {
  return pendingUploads;
}

/** Return the key of the batch that a path widget's `value` names, or undefined for an ordinary directory. */
export function parseBatchKey(value) {
  return BATCH_PATH_PATTERN.exec(value)?.[1];
}

export class UploadPanel {
  listing = { batchKey: undefined, photos: [] };
  unusedBatches = [];
  errorMessages = [];
  progressText = "";
  isHidden = false;
  thumbnailsByUrl = new Map();
  taskQueue = Promise.resolve();

  constructor(node, inputName) {
    Object.assign(this, { node, inputName });
    this.panel = new Panel(node, "haa-uploads", { name: `haa-uploads-${inputName}` });
    this.fileInput = this.createFileInput({ multiple: true });
    this.directoryInput = this.createFileInput({ webkitdirectory: true });
    this.render();
  }

  /** Undefined if another node computes the path. */
  get pathWidget() {
    const input = this.node.inputs.find(({ name }) => name === this.inputName);
    return input && findSourceWidget(this.node, input);
  }

  get batchKey() {
    return parseBatchKey(this.pathWidget?.value);
  }

  createFileInput(properties) {
    const input = createElement("input", { type: "file", hidden: true, ...properties });
    input.onchange = () => {
      this.uploadFiles([...input.files]);
      input.value = "";
    };
    return input;
  }

  /** Run `task` after all earlier tasks, then render. An error is displayed on the node. */
  enqueueTask(task) {
    this.taskQueue = this.taskQueue
      .then(task)
      .catch((error) => (this.errorMessages = [...new Set([...this.errorMessages, error.message])]))
      .then(() => this.render());
  }

  /** Enqueue a `task` that adds or deletes photos, which other panels and the summaries depend on. */
  enqueueUpdate(task) {
    this.errorMessages = [];
    this.enqueueTask(task);
    pendingUploads = Promise.all([pendingUploads, this.taskQueue.then(notifyGraphChange)]);
  }

  /** Send a request about a batch, or about its photo with `photoKey`. Every response lists the batch's photos. */
  async requestBatch(batchKey, { photoKey, ...options } = {}) {
    const response = await fetchJson(["uploads", batchKey, photoKey].filter(Boolean).join("/"), options);
    if (batchKey === this.batchKey) this.listing = { batchKey, photos: response.photos };
    return response;
  }

  /** `unusedBatches` are this browser's batches that the open workflow does not name. */
  refresh(unusedBatches) {
    Object.assign(this, { unusedBatches, isHidden: false });
    this.enqueueTask(() => this.batchKey && this.requestBatch(this.batchKey));
  }

  hide() {
    this.isHidden = true;
    this.render();
  }

  /** Delete the photo with `photoKey`, or all photos of the batch if it is undefined. */
  deletePhotos(batchKey, photoKey) {
    this.enqueueUpdate(() => this.requestBatch(batchKey, { photoKey, method: "DELETE" }));
  }

  selectBatch(batchKey) {
    const { pathWidget } = this;
    pathWidget.value = `haa_uploads/${batchKey}`;
    pathWidget.callback?.(pathWidget.value);
    captureWorkflowState();
    notifyGraphChange();
  }

  /** `filesOrPromise` is an array of File objects, or a promise of one. */
  uploadFiles(filesOrPromise) {
    if (!this.pathWidget) return;
    if (!this.batchKey) this.selectBatch(generateRandomKey());
    const { batchKey } = this;
    this.enqueueUpdate(async () => {
      const files = (await filesOrPromise).filter((file) => !SYSTEM_FILE_PATTERN.test(file.name));
      const { most_bytes: maxBytes } = await this.requestBatch(batchKey);
      for (const [index, file] of files.entries()) {
        this.progressText = `Uploading ${index + 1} of ${files.length}`;
        this.render();
        try {
          await this.uploadFile(batchKey, file, maxBytes);
        } catch (error) {
          const message = error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`;
          this.errorMessages.push(`Not uploaded: ${message}`);
        }
      }
      this.progressText = "";
    });
  }

  async uploadFile(batchKey, file, maxBytes) {
    if (file.size > maxBytes) {
      throw new Error(`The file exceeds ComfyUI's upload limit of ${Math.round(maxBytes / 2 ** 20)} MB.`);
    }
    await this.requestBatch(batchKey, { method: "POST", query: { name: file.name }, body: file });
  }

  /** Thumbnails are cached, so that a render does not request them again. */
  getOrCreateThumbnail(batchKey, { key, name }) {
    const url = api.apiURL(buildOwnerPath(`uploads/${batchKey}/${key}`));
    if (!this.thumbnailsByUrl.has(url)) {
      const image = createElement("img", { src: url, alt: name, loading: "lazy", draggable: false });
      const removeButton = createButton("×", () => this.deletePhotos(batchKey, key), { title: `Remove ${name}` });
      this.thumbnailsByUrl.set(url, createElement("figure", { title: name }, image, removeButton));
    }
    return this.thumbnailsByUrl.get(url);
  }

  createUnusedBatchRow({ key, count, modified }) {
    const date = new Date(modified * 1000).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    return createElement(
      "div",
      { className: "haa-buttons haa-unused-batch" },
      createElement("span", {}, `${count} uploaded on ${date}, not in this workflow`),
      createButton("Use", () => this.selectBatch(key), { disabled: !this.pathWidget }),
      createButton("Remove", () => this.deletePhotos(key), { title: "Deletes them from the server, for every workflow" }),
    );
  }

  createElements(batchKey, photos, disabled) {
    const buttons = [
      createButton("Upload photos", () => this.fileInput.click(), { disabled }),
      createButton("Upload a folder", () => this.directoryInput.click(), { disabled }),
    ];
    let hint = disabled ? `Disconnect ${this.inputName} to upload photos.` : "Or drop photos or a folder here.";
    if (photos.length > 0) {
      hint = `${photos.length} uploaded. Drop more here.`;
      buttons.push(createButton("Remove all", () => this.deletePhotos(batchKey), { title: "Deletes the uploads from the server" }));
    }
    return [
      createElement("div", { className: "haa-buttons" }, ...buttons),
      this.fileInput,
      this.directoryInput,
      createElement("p", {}, this.progressText || hint),
      ...this.errorMessages.map((message) => createWarning(message)),
      createElement("div", { className: "haa-tiles" }, ...photos.map((photo) => this.getOrCreateThumbnail(batchKey, photo))),
      ...this.unusedBatches.map((batch) => this.createUnusedBatchRow(batch)),
    ];
  }

  render() {
    const { batchKey, isHidden } = this;
    const photos = batchKey === this.listing.batchKey ? this.listing.photos : [];
    const isDisabled = !this.pathWidget;
    const state = [isHidden, isDisabled, batchKey, photos, this.unusedBatches, this.errorMessages, this.progressText];
    this.panel.render(state, MIN_PANEL_HEIGHT_PIXELS, () => (isHidden ? [] : this.createElements(batchKey, photos, isDisabled)));
  }
}
