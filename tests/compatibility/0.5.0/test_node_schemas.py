"""Every node of release 0.5.0 keeps its id, inputs and outputs. Workflows store widgets and links by position."""

import json
from pathlib import Path

import pytest

from haa_engine.protection.presets import UNLISTED_PRESETS

from support.graphs import WIDGET_TYPES

STORED_SCHEMAS = json.loads((Path(__file__).parent / "node_schemas.json").read_bytes())


def select_widgets(inputs):
    """Return (name, type) of the widgets in the front end's order: the required ones, then the optional ones."""
    widgets = [port for port in inputs if port["type"] in WIDGET_TYPES]
    widgets.sort(key=lambda port: port.get("optional", False))
    return [(port["name"], port["type"]) for port in widgets]


@pytest.mark.parametrize("node_id", STORED_SCHEMAS)
def test_node_keeps_widget_order_and_accepted_values(host, node_id):
    specs = host.get_input_specs(node_id)
    stored_inputs = STORED_SCHEMAS[node_id]["inputs"]
    stored_widgets = select_widgets(stored_inputs)
    widgets = select_widgets(
        [{"name": name, "type": type_name, **options} for name, (type_name, options) in specs.items()]
    )
    assert widgets[: len(stored_widgets)] == stored_widgets
    for stored_port in stored_inputs:
        type_name, options = specs[stored_port["name"]]
        assert type_name == stored_port["type"]
        # tests/comfyui/test_protection.py runs the presets that are in no menu.
        unlisted_options = UNLISTED_PRESETS if stored_port["name"] == "preset" else ()
        assert set(stored_port.get("options", ())) <= {*options.get("options", ()), *unlisted_options}
        if type_name in ("INT", "FLOAT"):
            assert options["min"] <= stored_port["min"]
            assert options["max"] >= stored_port["max"]


@pytest.mark.parametrize("node_id", STORED_SCHEMAS)
@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_node_keeps_ports_in_order_and_adds_only_optional_inputs(host, node_id):
    stored = STORED_SCHEMAS[node_id]
    schema = host.node_classes[node_id].define_schema()
    assert schema.display_name == stored["display_name"]
    assert stored["is_output_node"] == host.node_classes[node_id].OUTPUT_NODE

    stored_names = [port["name"] for port in stored["inputs"]]
    assert [port.id for port in schema.inputs if port.id in stored_names] == stored_names
    required_names = {port.id for port in schema.inputs if not port.options.get("optional")}
    assert required_names <= {port["name"] for port in stored["inputs"] if not port.get("optional")}

    outputs = [
        {"name": port.id, "type": port.type, "is_list": port.options.get("is_output_list", False)}
        for port in schema.outputs
    ]
    assert outputs[: len(stored["outputs"])] == stored["outputs"]
