from haa_engine.models.catalog.entries import get_entry
from haa_engine.models.catalog.store import ModelStore


def test_from_environment_finds_files_of_comfyui(tmp_path, monkeypatch):
    paths = {
        "sd15": tmp_path / "webui/models/Stable-diffusion/old/v1-5-pruned-emaonly.safetensors",
        "detector": tmp_path / "ComfyUI/models/insightface/models/buffalo_l/buffalo_l/det_10g.onnx",
        "clip-merges": tmp_path / "ComfyUI/comfy/sd1_tokenizer/merges.txt",
    }
    for path in paths.values():
        path.parent.mkdir(parents=True)
        path.touch()
    extra_paths = "a111:\n  base_path: ../webui\n  checkpoints: |\n    other\n    models/Stable-diffusion\nempty:\n"
    (tmp_path / "ComfyUI/extra_model_paths.yaml").write_text(extra_paths)
    monkeypatch.setenv("COMFYUI_PATH", str(tmp_path / "ComfyUI"))
    store = ModelStore.from_environment()
    for name, path in paths.items():
        assert store.find_file(get_entry(name)).samefile(path)


def test_incomplete_insightface_pack_is_reported_until_moved(tmp_path):
    packs_directory = tmp_path / "insightface" / "models"
    for name in ("buffalo_l/det_10g.onnx", "buffalo_sc/w600k_mbf.onnx", "buffalo_sc/det_500m.onnx"):
        (packs_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (packs_directory / name).touch()
    store = ModelStore(tmp_path)
    assert store.find_incomplete_insightface_packs() == [packs_directory / "buffalo_l"]

    moved_directory = (packs_directory / "buffalo_l").rename(tmp_path / "insightface" / "buffalo_l")
    assert store.find_incomplete_insightface_packs() == []
    assert store.find_file(get_entry("detector")) == moved_directory / "det_10g.onnx"
