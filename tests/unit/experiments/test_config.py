import pytest

from haa_engine import preset, term
from haa_engine.experiments.config import read_experiment, read_experiments
from haa_engine.experiments.errors import ExperimentConfigError
from haa_engine.experiments.schema import Extra

from support.experiments import write_yaml
from support.paths import PROJECT_ROOT


@pytest.mark.parametrize("name", ["default", "full-size", "budgets", "rivals"])
def test_read_experiment_opens_real_latents_files(name):
    directory = PROJECT_ROOT / "benchmarks" / "real_latents"
    experiment = read_experiment(str(directory / f"{name}.yaml"), directory / "setup.yaml")
    assert Extra.GAIN in experiment.extras
    assert experiment.undefined_attackers == []


def test_read_experiment_ranks_row_over_setup_over_shared(tmp_path):
    setup_path = tmp_path / "setup.yaml"
    # With a BOM and CRLF, as Notepad saves it. YAML 1.1 parses 1e-4 as a string.
    setup_path.write_text(
        "\ufeffsettings: {budget_levels: 16}\r\nrecipes: {dreambooth: {learning_rate: 1e-4}}", "utf-8"
    )
    methods = read_experiment("methods", setup_path)
    budgets = read_experiment("budgets", setup_path)
    assert {row.method.budget_levels for row in methods.rows if row.method} == {16}
    assert all(row.method.budget_levels == row.x for row in budgets.rows if row.method)
    assert budgets.rows[0].recipe.learning_rate == 1e-4


def test_read_experiment_replaces_preset_terms(tmp_path):
    terms = ["denoising", {"term": "latent", "weight": "1e-1", "encoders": ["sd", "sdxl"]}]
    rows = [{"terms": terms, "settings": {"denoising_weight": 3}}, {"method": "paper", "terms": terms}]
    default_row, paper_row = read_experiment(str(write_yaml(tmp_path / "own.yaml", {"rows": rows}))).rows
    latent = term("latent", weight=0.1, encoders=("sd", "sdxl"))
    assert default_row.method == preset(terms=[term("denoising", weight=3), latent])
    assert paper_row.method == preset("paper", terms=[term("denoising"), latent])


def assert_error_names_entry(error, path, key, value):
    assert error.details == {"path": path, "key": key, "value": value}
    assert str(path) in str(error)
    assert key in str(error)
    assert value is None or repr(value) in str(error)
    assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("content", "key", "value"),
    [
        ({"rows": [{}, {"metod": "paper"}]}, "rows[1].metod", "paper"),
        ({"rows": [{"method": "papre"}]}, "rows[0].method", "papre"),
        ({"rows": [{"method": "paper", "settings": {"budget": 4}}]}, "rows[0].settings.budget", 4),
        ({"rows": [{"method": "paper", "settings": {"steps": 0}}]}, "rows[0].settings.steps", 0),
        ({"rows": [{"method": "paper", "settings": {"momentum": "high"}}]}, "rows[0].settings.momentum", "high"),
        (
            {"rows": [{"method": "standard", "settings": {"min_timestep": 500}}]},
            "rows[0].settings",
            {"min_timestep": 500},
        ),
        ({"shared": {"recipe": {"rank": 1.5}}, "rows": [{}]}, "shared.recipe.rank", 1.5),
        ({"shared": {"attack": "swap"}, "rows": [{}]}, "shared.attack", "swap"),
        ({"rows": [{"prompts": ["a cat"]}]}, "rows[0].prompts", ["a cat"]),
        ({"rows": [{"edits": "jpeg"}]}, "rows[0].edits", "jpeg"),
        ({"rows": [{"edits": ["jpeg:0"]}]}, "rows[0].edits", ["jpeg:0"]),
        ({"rows": [{"before": ["jpg"]}]}, "rows[0].before", ["jpg"]),
        ({"rows": [{"x": "left"}]}, "rows[0].x", "left"),
        ({"rows": [{"terms": ["denoizing"]}]}, "rows[0].terms[0]", "denoizing"),
        ({"rows": [{"terms": [{"term": "latent", "wait": 1}]}]}, "rows[0].terms[0].wait", 1),
        ({"rows": [{"terms": [{"weight": 1}]}]}, "rows[0].terms[0].term", None),
        ({"rows": [{"terms": "denoising"}]}, "rows[0].terms", "denoising"),
        ({"rows": ["paper"]}, "rows[0]", "paper"),
        ({"rows": [{}], "extras": ["gains"]}, "extras[0]", "gains"),
        ({"rows": []}, "rows", []),
        ({"rows": [{"name": "a"}], "baselines": ["b"]}, "baselines[0]", "b"),
        ({"title": "No rows"}, "rows", None),
        ({"row": [{}]}, "row", [{}]),
        (["rows"], "", ["rows"]),
    ],
    ids=str,
)
def test_read_experiment_error_names_key_and_value(tmp_path, content, key, value):
    path = write_yaml(tmp_path / "invalid.yaml", content)
    with pytest.raises(ExperimentConfigError) as raised:
        read_experiment(str(path))
    assert_error_names_entry(raised.value, path, key, value)


@pytest.mark.parametrize(
    ("content", "key", "value"),
    [
        ({"seed": [0]}, "seed", [0]),
        ({"seeds": []}, "seeds", []),
        ({"seeds": [0, -1]}, "seeds[1]", -1),
        ({"settings": {"step": 1}}, "settings.step", 1),
        ({"recipes": {"dreamboth": {"steps": 1}}}, "recipes.dreamboth", {"steps": 1}),
        ({"recipes": {"dreambooth": {"steps": "many"}}}, "recipes.dreambooth.steps", "many"),
        ({"sampling": {"sample": 1}}, "sampling.sample", 1),
        ({"sampling": {"prompts": ["a cat"]}}, "sampling.prompts", ["a cat"]),
    ],
    ids=str,
)
def test_read_experiment_attributes_setup_error_to_setup_file(tmp_path, content, key, value):
    setup_path = write_yaml(tmp_path / "setup.yaml", content)
    with pytest.raises(ExperimentConfigError) as raised:
        read_experiment("ablation", setup_path)
    assert_error_names_entry(raised.value, setup_path, key, value)


def test_read_experiment_reports_line_of_yaml_syntax_error(tmp_path):
    path = tmp_path / "invalid.yaml"
    path.write_text("title: a\nrows: [{name: b]\n")
    with pytest.raises(ExperimentConfigError, match="line 2"):
        read_experiment(str(path))


def test_read_experiment_rejects_missing_files(tmp_path):
    with pytest.raises(ExperimentConfigError, match="ablations"):
        read_experiment("ablations")
    with pytest.raises(ExperimentConfigError, match=r"absent\.yaml"):
        read_experiment("ablation", tmp_path / "absent.yaml")


def test_read_experiments_rejects_two_files_with_one_result_name(tmp_path):
    assert [experiment.name for experiment in read_experiments(["cost", "tokens", "cost"])] == ["cost", "tokens"]
    own_path = str(write_yaml(tmp_path / "cost.yaml", {"rows": [{}]}))
    with pytest.raises(ExperimentConfigError) as raised:
        read_experiments(["all", own_path])
    assert raised.value.details["value"] == own_path
