// Before a prompt is queued, one dialog offers to download all of its missing model files to the ComfyUI server.
import { createButton, createElement, createTable } from "./page.js";
import { fetchRoute, postJson } from "./requests.js";

// Names of the optional models that the user deselected. These alone do not open the dialog again.
const DECLINED_MODELS_STORAGE_KEY = "haa.declinedModels";
const DOWNLOADED_RETURN_VALUE = "downloaded";

function formatSize(byteCount) {
  return byteCount >= 1e9 ? `${(byteCount / 1e9).toFixed(1)} GB` : `${Math.ceil(byteCount / 1e6)} MB`;
}

async function* readLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  while (true) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = (partialLine + value).split("\n");
    partialLine = lines.pop();
    yield* lines;
  }
}

async function downloadModels(models, signal, onProgress) {
  const names = models.map((model) => model.name);
  const response = await fetchRoute("models/download", { method: "POST", body: JSON.stringify(names), signal });
  for await (const line of readLines(response)) {
    const message = JSON.parse(line);
    if (message.error) throw new Error(message.error);
    if (message.finished) return;
    onProgress(message);
  }
  throw new Error("The connection closed before the download finished. Try again.");
}

function createModelRow(model, onSelectionChange) {
  const checkbox = createElement("input", {
    type: "checkbox",
    checked: model.isSelected,
    disabled: !model.optional,
    ariaLabel: model.file,
  });
  checkbox.onchange = () => {
    model.isSelected = checkbox.checked;
    onSelectionChange();
  };
  return [
    checkbox,
    model.sha256 ? model.file : `${model.file} (no known hash)`,
    model.optional ? `Optional: ${model.role}` : model.role,
    model.size ? formatSize(model.size) : "not recorded",
    model.licence,
  ];
}

function createModelTable(models, onSelectionChange) {
  const header = ["", "File", "What it is", "Size", "Licence"];
  return createTable([header, ...models.map((model) => createModelRow(model, onSelectionChange))]);
}

function formatAcceptLabel(selectedModels) {
  if (selectedModels.length === 0) return "Run without";
  const byteCount = selectedModels.reduce((sum, model) => sum + (model.size ?? 0), 0);
  return byteCount ? `Download ${formatSize(byteCount)} and run` : "Download and run";
}

/** Resolves to true once the selected models are downloaded, or to false if the user cancels. */
function showDownloadDialog(models) {
  const abortController = new AbortController();
  const statusLine = createElement("p", { role: "status" });
  const progressBar = createElement("progress", { hidden: true });
  const acceptButton = createButton("", downloadSelectedModels);
  const cancelButton = createButton("Cancel", () => dialog.close(), { autofocus: true });
  const dialog = createElement(
    "dialog",
    { className: "haa-panel haa-offer", onkeydown: (event) => event.stopPropagation() },
    createElement("h2", {}, "This workflow lacks model files"),
    createElement("p", {}, "They are downloaded once, to the computer that runs ComfyUI. Check that the licences allow your use."),
    createModelTable(models, updateAcceptLabel),
    statusLine,
    progressBar,
    createElement("div", { className: "haa-buttons" }, cancelButton, acceptButton),
  );

  function getSelectedModels() {
    return models.filter((model) => model.isSelected);
  }

  function updateAcceptLabel() {
    acceptButton.textContent = formatAcceptLabel(getSelectedModels());
  }

  function showProgress({ stage, done, total }) {
    statusLine.textContent = `${stage}: ${formatSize(done)}`;
    Object.assign(progressBar, { hidden: !total, max: total || 1, value: done });
  }

  async function downloadSelectedModels() {
    acceptButton.disabled = true;
    Object.assign(statusLine, { className: "", textContent: "Connecting" });
    const declinedNames = models.filter((model) => !model.isSelected).map((model) => model.name);
    localStorage.setItem(DECLINED_MODELS_STORAGE_KEY, JSON.stringify(declinedNames));
    try {
      await downloadModels(getSelectedModels(), abortController.signal, showProgress);
      dialog.close(DOWNLOADED_RETURN_VALUE);
    } catch (error) {
      Object.assign(statusLine, { className: "haa-warning", textContent: error.message });
      acceptButton.disabled = false;
    }
  }

  updateAcceptLabel();
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      abortController.abort();
      dialog.remove();
      resolve(dialog.returnValue === DOWNLOADED_RETURN_VALUE);
    };
  });
}

/** Offer the missing models of `job`, which is `{prompt, targets}`. Resolves to false if it must not be queued. */
export async function offerMissingModels(job) {
  // If the check fails, the prompt is queued anyway: the job's own validation then identifies the node.
  const missingModels = await postJson("models/missing", job).catch(() => []);
  const declinedNames = JSON.parse(localStorage.getItem(DECLINED_MODELS_STORAGE_KEY) ?? "[]");
  const models = missingModels.map((model) => ({ ...model, isSelected: !(model.optional && declinedNames.includes(model.name)) }));
  if (!models.some((model) => model.isSelected)) return true;
  const isDialogOpen = document.querySelector(".haa-offer") !== null;
  return !isDialogOpen && showDownloadDialog(models);
}
