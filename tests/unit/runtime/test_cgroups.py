import math

import pytest

from haa_engine.runtime import cgroups
from haa_engine.runtime.hardware import get_available_ram_bytes

VERSION_2_FILES = {"memory.max": "1000", "memory.current": "700", "memory.stat": "anon 500\ninactive_file 200\n"}
VERSION_1_FILES = {
    "memory/memory.limit_in_bytes": "1000",
    "memory/memory.usage_in_bytes": "700",
    "memory/memory.stat": "total_inactive_file 200\n",
}


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "CGROUP_ROOT", tmp_path)

    def write_files(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    return write_files


@pytest.mark.parametrize(
    "contents",
    [
        {"membership": "0::/\n", **VERSION_2_FILES},
        {"membership": "0::/job\n", "job/memory.max": "max", **VERSION_2_FILES},
        {"membership": "0::/job\n", "job/memory.max": "900", "job/memory.current": "100", **VERSION_2_FILES},
        {"membership": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/\n", **VERSION_1_FILES},
    ],
    ids=["version 2", "unlimited child", "tighter parent", "version 1"],
)
@pytest.mark.parametrize("include_swap", [False, True])
def test_available_ram_is_within_container_limit(write_cgroups, contents, include_swap):
    write_cgroups(contents)
    assert get_available_ram_bytes(include_swap) == 500


@pytest.mark.parametrize("contents", [{}, {"membership": "0::/\n", "memory.max": "max"}])
def test_available_ram_without_limit_is_that_of_computer(write_cgroups, contents):
    write_cgroups(contents)
    assert cgroups.get_cgroup_available_bytes() == math.inf
    assert 0 < get_available_ram_bytes() < math.inf
