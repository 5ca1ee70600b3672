"""A fake ComfyUI that runs the pack as the real one does: imported from a path, in inference mode, mapped over lists.

It has no output cache, and validates no input except through a node's `validate_inputs`.
"""

import asyncio
import copy
import importlib.util
import inspect
import json
import sys
import threading
import uuid
from collections import namedtuple
from contextlib import suppress
from functools import cached_property
from types import ModuleType, SimpleNamespace

import numpy as np
import torch
from aiohttp import web
from PIL import Image, PngImagePlugin

from .graphs import MAX_UPLOAD_MEGABYTES, RunResult
from .paths import PROJECT_ROOT

PACK_MODULE_NAME = "custom_nodes/comfyui-haa"
ExecutionContext = namedtuple("ExecutionContext", "prompt_id node_id")
QueueItem = namedtuple("QueueItem", "number prompt_id prompt extra_data accepted_ids")


class InterruptProcessing(BaseException):
    pass


def _create_link_type(type_name):
    def create_port(id, **options):
        return SimpleNamespace(id=id, type=type_name, options=options)

    return SimpleNamespace(Input=create_port, Output=create_port)


def _create_stock_node(inputs, output_count, execute):
    """`inputs` maps a name to (type, default)."""
    schema = SimpleNamespace(
        inputs=[_create_link_type(type_name).Input(name, default=value) for name, (type_name, value) in inputs.items()],
        outputs=[_create_link_type("IMAGE").Output("out")] * output_count,
        is_input_list=False,
    )
    return SimpleNamespace(define_schema=lambda: schema, execute=execute, OUTPUT_NODE=output_count == 0)


def _create_node_output(*values, ui=None):
    return SimpleNamespace(values=values, ui=ui or {})


def _create_empty_image(width, height, batch_size, color):
    rgb = torch.tensor(list(color.to_bytes(3, "big"))) / 255
    return _create_node_output(rgb.repeat(batch_size, height, width, 1))


STOCK_NODES = {
    "PreviewAny": _create_stock_node(
        {"source": ("*", None)}, 0, lambda source: _create_node_output(ui={"text": [str(source)]})
    ),
    "PreviewImage": _create_stock_node({"images": ("IMAGE", None)}, 0, lambda images: _create_node_output()),
    "ImageInvert": _create_stock_node({"image": ("IMAGE", None)}, 1, lambda image: _create_node_output(1 - image)),
    "ImageScaleBy": _create_stock_node(
        {"image": ("IMAGE", None), "upscale_method": ("COMBO", "bicubic"), "scale_by": ("FLOAT", 1)},
        1,
        lambda image, **widgets: _create_node_output(image),
    ),
    "JoinImageWithAlpha": _create_stock_node(
        {"image": ("IMAGE", None), "alpha": ("MASK", None)},
        1,
        lambda image, alpha: _create_node_output(torch.cat([image, 1 - alpha[..., None]], -1)),
    ),
    "VAELoader": _create_stock_node({"vae_name": ("COMBO", None)}, 1, lambda vae_name: _create_node_output(object())),
    "EmptyImage": _create_stock_node(
        dict.fromkeys(("width", "height", "batch_size", "color"), ("INT", 1)), 1, _create_empty_image
    ),
}


class StandInHost:
    def __init__(self, base_directory):
        self.base_directory = base_directory
        self.input_directory = base_directory / "input"
        self.output_directory = base_directory / "output"
        self.models_directory = base_directory / "models"
        self.uploads_directory = base_directory / "user" / "__haa" / "haa_uploads"
        self.private_directory = base_directory / "user" / "__haa" / "haa_private"
        self.node_classes = dict(STOCK_NODES)
        self.node_classes["LoadImage"] = _create_stock_node({"image": ("COMBO", None)}, 2, self._load_image)
        self.node_classes["SaveImage"] = _create_stock_node({"images": ("IMAGE", None)}, 0, self._save_prompt_image)
        self._routes = web.RouteTableDef()
        self._prompt_handlers = []
        self._event_loop = None
        self._running_items = []
        self._history = {}
        self._context = None
        self._result = RunResult()
        self._cancel_at_preview = False
        self._modules = self._create_comfyui_modules()
        sys.modules.update(self._modules)
        self._load_pack()

    @cached_property
    def url(self):
        """The address of a loopback server with the pack's routes, which starts on first use."""
        application = web.Application(client_max_size=MAX_UPLOAD_MEGABYTES * 2**20)
        application.add_routes(web.route(route.method, f"/api{route.path}", route.handler) for route in self._routes)
        runner = web.AppRunner(application)
        self._event_loop = asyncio.new_event_loop()
        self._event_loop.run_until_complete(runner.setup())
        self._event_loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
        threading.Thread(target=self._event_loop.run_forever, daemon=True).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    def close(self):
        if self._event_loop:
            self._event_loop.call_soon_threadsafe(self._event_loop.stop)
        for name in [*self._modules, *(name for name in sys.modules if name.startswith(PACK_MODULE_NAME))]:
            del sys.modules[name]

    def restart(self):
        """Repeat the part of the pack's start-up that reads the disk."""
        self.import_pack_module("nodes.host.migration").migrate_private_storage()

    def import_pack_module(self, name):
        """Import a module of the pack. Its `haa_engine` is a separate copy from the one that the tests import."""
        return importlib.import_module(f"{PACK_MODULE_NAME}.{name}")

    def get_term_node_id(self, term_name):
        return self.import_pack_module("nodes.losses").TERM_NODES[term_name].node_id

    def get_input_specs(self, node_type):
        """Return (type, options) by input name."""
        return {port.id: (port.type, port.options) for port in self.node_classes[node_type].define_schema().inputs}

    def run(self, prompt, cancel_at_preview=False, workflow_id=None, extra_data=None):
        """Execute every node of `prompt`, and return the RunResult."""
        prompt = copy.deepcopy(prompt)
        extra_data = {"extra_pnginfo": {"workflow": {"id": workflow_id}}} | (extra_data or {})
        for handler in self._prompt_handlers:
            handler({"prompt": prompt, "extra_data": extra_data})
        if error := self._find_validation_error(prompt):
            return RunResult(error=error)
        item = QueueItem(0, uuid.uuid4().hex, prompt, extra_data, list(prompt))
        self._running_items = [item]
        self._result = RunResult()
        self._cancel_at_preview = cancel_at_preview
        outputs_by_node = {}
        try:
            with torch.inference_mode():
                for node_id in prompt:
                    self._record_fingerprint(item, node_id)
                for node_id in prompt:
                    self._execute_node(item, node_id, outputs_by_node)
        except InterruptProcessing:
            self._result.cancelled = True
        except Exception as error:
            self._result.error = str(error)
            self._result.error_type = type(error).__name__
        self._running_items = []
        self._history[item.prompt_id] = {"prompt": item, "status": None}
        return self._result

    def _load_pack(self):
        spec = importlib.util.spec_from_file_location(PACK_MODULE_NAME, PROJECT_ROOT / "__init__.py")
        pack = importlib.util.module_from_spec(spec)
        sys.modules[PACK_MODULE_NAME] = pack
        spec.loader.exec_module(pack)
        extension = asyncio.run(pack.comfy_entrypoint())
        for node_class in asyncio.run(extension.get_node_list()):
            schema = node_class.define_schema()
            node_class.OUTPUT_NODE = getattr(schema, "is_output_node", False)
            self.node_classes[schema.node_id] = node_class

    def _get_constant_inputs(self, node):
        """Return the arguments of a hook that runs before the graph: a linked input is None."""
        inputs = {name: None if isinstance(value, list) else value for name, value in node["inputs"].items()}
        if self.node_classes[node["class_type"]].define_schema().is_input_list:
            return {name: [value] for name, value in inputs.items()}
        return inputs

    def _find_validation_error(self, prompt):
        for node in prompt.values():
            if validate_inputs := getattr(self.node_classes[node["class_type"]], "validate_inputs", None):
                names = inspect.getfullargspec(validate_inputs).args
                inputs = {name: value for name, value in self._get_constant_inputs(node).items() if name in names}
                if (outcome := validate_inputs(**inputs)) is not True:
                    return outcome
        return None

    def _record_fingerprint(self, item, node_id):
        node = item.prompt[node_id]
        if fingerprint_inputs := getattr(self.node_classes[node["class_type"]], "fingerprint_inputs", None):
            self._context = ExecutionContext(item.prompt_id, node_id)
            with suppress(Exception):  # ComfyUI then treats the node as changed.
                node["is_changed"] = [fingerprint_inputs(**self._get_constant_inputs(node))]

    def _execute_node(self, item, node_id, outputs_by_node):
        """Return a list of values for each output, after executing the node and its ancestors at most once."""
        if node_id in outputs_by_node:
            return outputs_by_node[node_id]
        node_class = self.node_classes[item.prompt[node_id]["class_type"]]
        schema = node_class.define_schema()
        input_lists = {}
        for name, value in item.prompt[node_id]["inputs"].items():
            if isinstance(value, list):
                source_id, output_index = value
                input_lists[name] = self._execute_node(item, source_id, outputs_by_node)[output_index]
            else:
                input_lists[name] = [value]

        self._context = ExecutionContext(item.prompt_id, node_id)
        outputs = [[] for _ in schema.outputs]
        for inputs in [input_lists] if schema.is_input_list else _broadcast_inputs(input_lists):
            node_output = node_class.execute(**inputs)
            self._result.record_ui_output(node_output.ui, self.output_directory)
            for output_values, port, value in zip(outputs, schema.outputs, node_output.values, strict=True):
                output_values += value if port.options.get("is_output_list") else [value]
        outputs_by_node[node_id] = outputs
        return outputs

    def _load_image(self, image):
        rgba = torch.from_numpy(np.array(Image.open(self.input_directory / image).convert("RGBA")))[None] / 255
        return _create_node_output(rgba[..., :3], 1 - rgba[..., 3])

    def _save_prompt_image(self, images):
        """Save a blank PNG that embeds the running prompt, as ComfyUI's Save Image does."""
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text("prompt", json.dumps(self._running_items[0].prompt))
        file_name = f"{uuid.uuid4().hex}.png"
        Image.new("RGB", (1, 1)).save(self.output_directory / file_name, pnginfo=metadata)
        return _create_node_output(ui={"images": [{"filename": file_name, "subfolder": "", "type": "output"}]})

    def _raise_if_cancelled(self):
        if self._cancel_at_preview and self._result.preview_count:
            raise InterruptProcessing

    def _record_progress(self, value, total, preview):
        self._result.progress.append(value / total)
        if preview is not None:
            self._result.preview_count += 1

    def _create_comfyui_modules(self):
        type_names = ("Image", "Mask", "Int", "Float", "String", "Boolean", "Combo")
        io = SimpleNamespace(
            ComfyNode=object,
            Schema=SimpleNamespace,
            NodeOutput=_create_node_output,
            Custom=_create_link_type,
            FolderType=SimpleNamespace(output="output"),
            **{name: _create_link_type(name.upper()) for name in type_names},
        )
        ui = SimpleNamespace(
            PreviewImage=lambda image: SimpleNamespace(values=[{"type": "temp"}] * len(image)),
            SavedImages=lambda images: {"images": images},
            SavedResult=lambda filename, subfolder, type: {"filename": filename, "subfolder": subfolder, "type": type},
        )
        server = SimpleNamespace(
            client_id=None,
            send_sync=lambda event, data, client_id: self._result.record_summary(data),
            routes=self._routes,
            app=web.Application(),
            add_on_prompt_handler=self._prompt_handlers.append,
            prompt_queue=SimpleNamespace(
                get_current_queue_volatile=lambda: (self._running_items, []), get_history=lambda: self._history
            ),
        )
        attributes_by_module = {
            "comfy_api": {},
            "comfy_api.latest": {"io": io, "ui": ui, "ComfyExtension": object},
            "comfy": {},
            "comfy.cli_args": {"args": SimpleNamespace(cache_none=False)},
            "comfy_execution": {},
            "comfy_execution.utils": {"get_executing_context": lambda: self._context},
            "nodes": {"NODE_CLASS_MAPPINGS": self.node_classes},
            "comfy.utils": {
                "__file__": str(self.base_directory / "comfy" / "utils.py"),
                "ProgressBar": lambda total: SimpleNamespace(update_absolute=self._record_progress),
            },
            "comfy.model_management": {
                "get_torch_device": lambda: torch.device("cuda" if torch.cuda.is_available() else "cpu"),
                "extra_reserved_memory": lambda: 0,
                "should_use_bf16": lambda device: False,
                "unload_all_models": lambda: None,
                "soft_empty_cache": torch.cuda.empty_cache,
                "throw_exception_if_processing_interrupted": self._raise_if_cancelled,
            },
            "folder_paths": {
                "models_dir": str(self.models_directory),
                "folder_names_and_paths": {"checkpoints": None},
                "get_folder_paths": lambda kind: [str(self.models_directory / kind)],
                "get_full_path": lambda kind, name: next(self.models_directory.glob(f"{kind}/{name}"), None),
                "annotated_filepath": lambda name: (name, None),
                "get_input_directory": lambda: str(self.input_directory),
                "get_system_user_directory": lambda name: str(self.base_directory / "user" / f"__{name}"),
                "get_output_directory": lambda: str(self.output_directory),
            },
            "server": {"PromptServer": SimpleNamespace(instance=server)},
        }
        modules = {name: ModuleType(name) for name in attributes_by_module}
        for name, module in modules.items():
            vars(module).update(attributes_by_module[name])
            parent_name, _, child_name = name.rpartition(".")
            if parent_name:
                setattr(modules[parent_name], child_name, module)
        return modules


def _broadcast_inputs(input_lists):
    """Return the inputs of one call per element of the longest list; a shorter list repeats its last element."""
    call_count = max(map(len, input_lists.values()), default=1)
    return [
        {name: values[min(index, len(values) - 1)] for name, values in input_lists.items()}
        for index in range(call_count)
    ]
