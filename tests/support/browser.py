"""ComfyUI's own front end in Chromium, driven through Playwright."""

import json

import requests

from .graphs import DEFAULT_TARGET_MODELS, TINY_MODEL_SETTINGS, TINY_TARGET_MODELS

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
]
FINAL_EVENTS = ["execution_success", "execution_error", "execution_interrupted"]
VUE_NODES_SETTING = "Comfy.VueNodes.Enabled"
TIMEOUT_MILLISECONDS = 90_000


class Browser:
    def __init__(self, playwright, executable, host):
        settings = {"Comfy.TutorialCompleted": True, VUE_NODES_SETTING: False}
        requests.post(f"{host.url}/api/settings", json=settings, timeout=60)
        self._browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)
        self.page = page = self._browser.new_page(viewport={"width": 1850, "height": 1020})
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.route(lambda url: not url.startswith(host.url), lambda route: route.abort())
        self.script_errors = []
        self.console_messages = []
        page.on("console", lambda message: self.console_messages.append(message.text))
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", self._record_script_error)
        page.goto(host.url)
        self._add_event_listeners()

    def _record_script_error(self, error):
        if "/extensions/" in (error.stack or ""):
            self.script_errors.append(error.stack)

    def reload(self):
        self.page.keyboard.press("Shift")  # The front end checks for changes after a key press or a click.
        self.page.wait_for_timeout(1500)  # It persists the open workflow after a debounce delay.
        self.page.reload()
        self._add_event_listeners()

    def _add_event_listeners(self):
        page = self.page
        page.wait_for_function("window.LiteGraph?.registered_node_types?.HAAAttack && window.app?.graph?.nodes.length")
        page.evaluate(
            """eventNames => {
                for (const eventName of eventNames) app.api.addEventListener(eventName, event => {
                    window.executionResult = event.detail.exception_message ?? eventName;
                });
                app.api.addEventListener("b_preview", () => window.hasPreview = true);
            }""",
            FINAL_EVENTS,
        )

    def close(self):
        self._browser.close()

    def set_renderer(self, renderer):
        """`renderer` is "classic", or "vue" for Nodes 2.0."""
        script = "([name, value]) => app.extensionManager.setting.set(name, value)"
        self.page.evaluate(script, [VUE_NODES_SETTING, renderer == "vue"])

    def open_templates(self, pack_name):
        self.page.keyboard.press("Escape")
        self.page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
        self.page.get_by_role("dialog").get_by_text(pack_name, exact=True).first.click()

    def get_template_card(self, name):
        return self.page.get_by_test_id(f"template-workflow-{name}")

    def open_template(self, pack_name, name):
        self.open_templates(pack_name)
        self.page.evaluate("app.graph.groups.length = 0")
        self.get_template_card(name).click()
        self.page.wait_for_function("app.graph.groups.length || document.body.innerText.includes('Just open')")
        if (open_button := self.page.get_by_text("Just open")).count():  # Newer front ends first offer the downloads.
            open_button.click()
            self.page.wait_for_function("app.graph.groups.length")

    def load_workflow(self, workflow):
        self.page.evaluate(
            "workflow => app.loadGraphData(workflow, true, true, null, {showMissingModelsDialog: false})", workflow
        )

    def set_widgets(self, **values):
        """Set these widgets on every node that has them, and replace the default target models with the tiny ones."""
        self.page.evaluate(
            """([values, tiny, defaults]) => app.graph.nodes.flatMap(node => node.widgets ?? []).forEach(widget => {
                const value = values[widget.name] ?? (defaults.includes(widget.value) ? tiny[widget.name] : undefined);
                if (value === undefined) return;
                widget.value = value;
                widget.callback?.(widget.value);
            })""",
            [TINY_MODEL_SETTINGS | values, TINY_TARGET_MODELS, DEFAULT_TARGET_MODELS],
        )

    def type_into_widget(self, node_type, widget_name, text):
        """Enter `text` with the mouse and keyboard, in the first node of `node_type`."""
        x, y = self.page.evaluate(
            """([nodeType, widgetName]) => {
                const node = app.graph.nodes.find(node => node.type == nodeType);
                const widget = node.widgets.find(widget => widget.name == widgetName);
                return app.canvasPosToClientPos([node.pos[0] + node.size[0] / 2, node.pos[1] + widget.last_y + 10]);
            }""",
            [node_type, widget_name],
        )
        self.page.mouse.click(x, y)
        text_input = self.page.locator(".graphdialog input")
        text_input.fill(text)
        text_input.press("Enter")

    def convert_to_subgraph(self, node_type, promoted_input_name):
        """Move the first node of `node_type` into a subgraph, and link one of its inputs to a new subgraph input."""
        self.page.evaluate(
            """([nodeType, inputName]) => {
                const selection = new Set(app.graph.findNodesByType(nodeType).slice(0, 1));
                const {subgraph} = app.graph.convertToSubgraph(selection);
                const [node] = subgraph.nodes;
                const input = node.inputs.find(input => input.name == inputName);
                subgraph.addInput("source", input.type).connect(input, node);
            }""",
            [node_type, promoted_input_name],
        )
        self.load_workflow(self.serialize_workflow())

    def set_promoted_widget(self, value):
        """Set the widget of the input that `convert_to_subgraph` added."""
        script = """value => {
            const {widgets} = app.rootGraph.nodes.find(node => node.subgraph);
            widgets.find(widget => widget.name == "source").value = value;
        }"""
        self.page.evaluate(script, value)
        self.page.keyboard.press("Shift")

    def open_subgraph(self):
        self.page.evaluate(
            """() => {
                const node = app.rootGraph.nodes.find(node => node.subgraph);
                app.canvas.openSubgraph(node.subgraph, node);
            }"""
        )

    def upload_files(self, selection, button_label="Upload photos"):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=button_label).click()
        chooser.value.set_files(selection)

    def wait_for_thumbnails(self, count):
        """Wait until the visible upload panels have `count` decoded thumbnails."""
        self.page.wait_for_function(
            """count => [...document.querySelectorAll('.haa-tiles img')]
                .filter(image => image.naturalWidth && image.checkVisibility()).length == count""",
            arg=count,
            polling=250,
        )

    def get_prompt_nodes(self):
        """Return this pack's nodes from the prompt that would be queued."""
        nodes = self.page.evaluate("async () => (await app.graphToPrompt()).output").values()
        return [node for node in nodes if node["class_type"].startswith("HAA")]

    def serialize_workflow(self):
        return self.page.evaluate("JSON.parse(JSON.stringify(app.rootGraph.serialize()))")

    def export_all_formats(self):
        """Return the concatenated output of Export, Export (API) and copying all nodes to the clipboard."""
        exported = self.page.evaluate(
            """async () => {
                app.canvas.copyToClipboard(app.graph.nodes);
                return JSON.stringify([await app.graphToPrompt(), localStorage.getItem("litegrapheditor_clipboard")]);
            }"""
        )
        return exported + json.dumps(self.serialize_workflow(), ensure_ascii=False)

    def run_workflow(self, **values):
        self.set_widgets(**values)
        self.queue_prompt()
        return self.wait_for_result()

    def locate_summary(self, text):
        """Return a locator for the visible summaries that contain `text`."""
        return self.page.locator(".haa-summary:visible").filter(has_text=text)

    def drop_files(self, paths, x, y):
        """Drop files at a page position, as a file manager does."""
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for event_type in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": event_type, "x": x, "y": y, "data": data})

    def queue_prompt(self):
        self.page.keyboard.press("Escape")
        self.page.evaluate("window.executionResult = window.hasPreview = null")
        self.page.get_by_test_id("queue-button").get_by_text("Run").click()

    def cancel_at_preview(self):
        self.page.wait_for_function("window.hasPreview")
        self.page.evaluate("app.extensionManager.command.execute('Comfy.Interrupt')")

    def wait_for_result(self):
        """Return the message of the execution's error, or else the name of its final event."""
        return self.page.wait_for_function("window.executionResult", timeout=180_000, polling=250).json_value()
