// Run waits for the uploads, shows the job's refusals, and only then offers its missing models.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { isHaaNodeId } from "./graph.js";
import { attachPrivateData, createJob } from "./jobs.js";
import { offerMissingModels } from "./model_offer.js";
import { validateJob } from "./summaries.js";
import { waitForUploads } from "./upload_panel.js";

const TOAST_DURATION_MS = 10_000;

/** Resolves to whether the job may be queued. `targets` are as in `createJob`. */
async function prepareJob(targets) {
  // A prompt that was queued during an upload would protect only some of the photos.
  await waitForUploads();
  // ComfyUI reports a graph that cannot be converted to a prompt.
  const job = await createJob(targets).catch(() => undefined);
  if (!job || !Object.values(job.prompt).some((node) => isHaaNodeId(node.class_type))) return true;
  const [refusal] = await validateJob(job);
  if (!refusal) return offerMissingModels(job);
  // The refused node may be outside the viewport.
  app.extensionManager.toast.add({ severity: "error", summary: "Not queued", detail: refusal.message, life: TOAST_DURATION_MS });
  return false;
}

app.registerExtension({
  name: "haa.queueing",
  setup() {
    const { queuePrompt: queueWorkflow } = app;
    app.queuePrompt = async function (queuePosition, batchCount, queueOptions, ...otherArgs) {
      const targets = Array.isArray(queueOptions) ? queueOptions : queueOptions?.queueNodeIds;
      if (!(await prepareJob(targets?.length ? targets : undefined))) return false;
      return queueWorkflow.call(this, queuePosition, batchCount, queueOptions, ...otherArgs);
    };

    const { queuePrompt: sendPrompt } = api;
    api.queuePrompt = async function (queuePosition, request, ...otherArgs) {
      await waitForUploads(); // Other extensions call this method directly.
      return sendPrompt.call(this, queuePosition, { ...request, output: attachPrivateData(request.output) }, ...otherArgs);
    };
  },
});
