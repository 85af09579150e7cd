import ast
import re
import subprocess
import sys

import pytest
from support.common import ROOT

PACKAGE = ROOT / "src/surg_perception"
LAYERS = [
    {"errors", "arrays", "settings"},
    {"installation"},
    {"parameters"},
    {"camera"},
    {"model", "files", "tracking"},
    {"view"},
    {"gauze", "instruments", "smoke", "baselines"},
    {"drawing", "evacuation", "robot"},
    {"result"},
    {"perceiver", "messages", "scaled_overlay"},
    {"sources"},
    {"simulation"},
    {"replay", "ros", "datasets"},
    {"launching", "checks", "training", "evaluation"},
    {"adaptation"},
    {"console"},
    {"cli", "testing"},
    {"__main__", "__init__"},
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imports():
    for path in PACKAGE.rglob("*.py"):
        owner = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                yield from ((owner, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield owner, [*node.module.split("."), node.names[0].name]


def test_imports_run_one_way():
    upward = {
        (owner, module[1])
        for owner, module in imports()
        if module[0] == "surg_perception"
        and module[1] != owner
        and RANKS[module[1]] >= RANKS[owner]
    }
    assert not upward


def test_only_the_nodes_import_ros():
    assert {owner for owner, module in imports() if re.search("^rclpy|_msgs$", module[0])} == {
        "ros",
        "launching",
        "checks",
        "console",
    }


def test_the_launch_plan_needs_only_the_standard_library():
    code = "from surg_perception.launching.plan import *; print(len(plan_nodes(Options())))"
    command = [sys.executable, "-S", "-c", code]
    assert subprocess.check_output(command, cwd=ROOT / "src", text=True) == "2\n"


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda p: p.name
)
def test_links_in_the_docs_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_parameter_page_is_current():
    made = subprocess.check_output([sys.executable, ROOT / "scripts/parameter_page.py"], text=True)
    assert made == (ROOT / "docs/parameters.md").read_text(), "run scripts/parameter_page.py"
