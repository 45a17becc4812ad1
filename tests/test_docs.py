"""The manual's code runs, its commands are valid, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from hydra import compose, initialize_config_module
from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
from markdown_it import MarkdownIt
from omegaconf import OmegaConf

from qtorch.cli.main import parsers
from qtorch.runs.overrides import as_typed
from scripts import api_reference

ROOT = Path(__file__).parents[1]
STUDIES = ROOT / "docs" / "results.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("notebooks/*.ipynb"))]


@cache
def tokens(page):
    """The page's Markdown in one flat list, with inline tokens after their parent."""
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = nbformat.reads(text, as_version=4).cells
        text = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    blocks = MarkdownIt().enable("table").parse(text)
    return [each for block in blocks for each in (block, *(block.children or ()))]


def fenced(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def commands(page, start):
    """The words after the pattern `start`, in each line of the page's shell blocks and inline code."""
    lines = [
        line for each in fenced(page, "sh", "bash") for line in each.content.replace("\\\n", "").split("\n")
    ]
    lines += [token.content for token in tokens(page) if token.type == "code_inline"]
    matches = (re.search(rf"(?:^| )(?:{start}) (.+)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in matches if match]


def training_commands(page):
    """Also inline code that holds only the settings, if it begins by choosing a model or a study."""
    spans = (token.content for token in tokens(page) if token.type == "code_inline")
    short = [shlex.split(each) for each in spans if re.match(r"(-m )?(model|experiment)=[a-z]", each)]
    whole = commands(page, r"qtorch train|python train\.py")
    # OPTIONS and experiment=NAME stand for the rows of a table, and --help composes nothing.
    patterns = {"OPTIONS", "experiment=NAME", "--help"}
    return [words for words in whole + short if not patterns.intersection(words)]


def sections(page):
    """The text under each heading, by the anchor that GitHub gives it."""
    found, anchor = {}, ""
    for previous, token in pairwise(tokens(page)):
        if previous.type == "heading_open":
            anchor = re.sub(r"[^\w\- ]", "", token.content.lower()).replace(" ", "-")
        if token.type == "inline":
            found[anchor] = f"{found.get(anchor, '')}\n{token.content}"
    return found


def links(page):
    """The text, file and anchor of each relative link or image."""
    for token, following in pairwise(tokens(page)):
        if token.type in ("link_open", "image"):
            url = urlsplit(token.attrs.get("href") or token.attrs["src"])
            if not url.scheme:
                target = (page.parent / unquote(url.path)).resolve() if url.path else page
                yield following.content, target, unquote(url.fragment)


@cache
def composed(*overrides):
    return compose("train", list(overrides), return_hydra_config=True)


def compose_each_value(overrides):
    """Compose a command with every value that it sweeps over, though not with every combination."""
    columns = [
        [f"{each.get_key_element()}={value}" for value in each.sweep_string_iterator()]
        if each.is_sweep_override()
        else [each.input_line]
        for each in OverridesParser.create().parse_overrides(overrides)
    ]
    rows = range(max(map(len, columns), default=1))
    return [composed(*(column[row % len(column)] for column in columns)) for row in rows]


@pytest.fixture(scope="module")
def own_configs(tmp_path_factory):
    """The example's config folder, with the files that the manual tells its reader to save there."""
    folder = shutil.copytree(ROOT / "examples/own_parts/my_conf", tmp_path_factory.mktemp("own") / "my_conf")
    text = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    for content, name in re.findall(r"```yaml\n([^`]*)```\s*Saved as `my_conf/(.+?)`", text):
        (folder / name).write_text(content, encoding="utf-8")
    return folder


def pages(having):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if having(page)], ids=lambda page: page.name
    )


@pages(lambda page: fenced(page, "python"))
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = []
    for block in fenced(page, "python"):  # Each on its own line of the page, for the traceback.
        lines += [""] * (block.map[0] + 1 - len(lines)) + block.content.splitlines()
    script = tmp_path / f"{page.name}.py"
    script.write_text("\n".join(lines), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pages(training_commands)
def test_training_commands_compose(page, own_configs):
    for words in training_commands(page):
        arguments = get_args_parser().parse_intermixed_args(words)
        overrides = [*map(as_typed, arguments.overrides), f"hydra.searchpath=['file://{own_configs}']"]
        with initialize_config_module("qtorch.conf", version_base="1.3"):
            configs = compose_each_value(overrides)
        assert arguments.multirun or len(configs) == 1, f"{words} needs --multirun"
        for config in configs:
            OmegaConf.to_container(
                OmegaConf.masked_copy(config, list(config.keys() - {"hydra"})), resolve=True
            )


@pytest.mark.parametrize("name", sorted(set(parsers()[1]) - {"train"}))
def test_other_commands_parse(name):
    parser = parsers()[1][name]
    found = [words for page in PAGES for words in commands(page, f"qtorch {name}") if "--help" not in words]
    assert found
    for words in found:
        parser.parse_intermixed_args(words)


def test_scripts_exist():
    runs = [words for page in PAGES for words in commands(page, "python")]
    paths = {ROOT / (words[1].replace(".", "/") if words[0] == "-m" else words[0]) for words in runs}
    assert paths
    assert not [path for path in paths if not (path.is_dir() or path.with_suffix(".py").is_file())]


@pages(lambda page: any(links(page)))
def test_links_resolve(page):
    for _, target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in sections(target), f"{target.name} has no #{anchor}"


def test_quoted_figures_stand_in_the_section_that_they_link_to():
    page = ROOT / "README.md"
    number = r"\d+(?:[.,]\d+)*"
    quotes = [
        (text, target, anchor) for text, target, anchor in links(page) if anchor and re.search(number, text)
    ]
    assert quotes
    for text, target, anchor in quotes:
        missing = set(re.findall(number, text)) - set(re.findall(number, sections(target)[anchor]))
        assert not missing, f"{text!r} is not in {target.name}#{anchor}"


def test_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for _, target, _ in links(ROOT / "README.md")}


def test_every_study_has_a_row():
    named = set(re.findall(r"experiment=([a-z]\w+)", STUDIES.read_text(encoding="utf-8")))
    assert named == {path.stem for path in ROOT.glob("qtorch/conf/experiment/*.yaml")}


def test_api_reference_is_current():
    is_current = api_reference.PAGE.read_text(encoding="utf-8") == api_reference.page()
    assert is_current, "Run: python -m scripts.api_reference"
