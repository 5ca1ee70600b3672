"""Properties of every node's schema."""

import pytest

from support.paths import PROJECT_ROOT

DOCUMENTED_NODE_IDS = sorted(path.stem for path in (PROJECT_ROOT / "web" / "docs").glob("*.md"))


@pytest.mark.parametrize("node_id", DOCUMENTED_NODE_IDS)
def test_every_input_has_tooltip_and_none_is_named_seed(host, node_id):
    specs = host.get_input_specs(node_id)
    assert all(options["tooltip"] for _, options in specs.values())
    assert "seed" not in specs


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_every_node_has_description_and_help_page(host):
    """Chain nodes have no help page; the front end shows their description and tooltips instead."""
    schemas = [node.define_schema() for node_id, node in host.node_classes.items() if node_id.startswith("HAA")]
    assert all(schema.description for schema in schemas)
    node_ids = [schema.node_id for schema in schemas if not schema.category.endswith("/Method")]
    assert sorted(node_ids) == DOCUMENTED_NODE_IDS
