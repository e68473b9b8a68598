"""Runs the code blocks of a Markdown page. docs/development.md gives the conventions."""

import argparse
import doctest
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


@dataclass
class Block:
    language: str
    options: dict
    line: int
    text: str


def blocks_of(page):
    text = page.read_text()
    for match in re.finditer(r"^```(\w*)(.*)\n((?:.*\n)*?)```$", text, re.MULTILINE):
        options = dict(option.split("=") for option in match[2].split())
        yield Block(match[1], options, text.count("\n", 0, match.start(3)) + 1, match[3])


def snippets(page, language):
    return [block for block in blocks_of(page) if block.language == language and "file" not in block.options]


def write_cpp(arguments):
    """One function for each page, for doc_examples.cc."""
    parts = ['#include "end_to_end/doc_examples.h"\nusing namespace lodc;\nconst DocPages doc_pages{\n']
    for page in arguments.pages:
        body = "".join(f'#line {block.line} "{page}"\n{block.text}' for block in snippets(page, "cpp"))
        parts.append(f'{{"{page.stem}", [] {{\n{body}}}}},\n')
    source = "".join(parts) + "};\n"
    if not arguments.output.exists() or arguments.output.read_text() != source:  # an edit to prose compiles nothing
        arguments.output.write_text(source)


def output_of(command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if result.returncode != 0:
        sys.exit(f"{command} failed:\n{result.stdout}")
    return result.stdout


def compare(place, wanted, actual):
    if not doctest.OutputChecker().check_output(wanted, actual, doctest.ELLIPSIS):
        sys.exit(f"{place} shows\n{wanted}\nbut the output is\n{actual}")


def check_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`|^    [^\n]*", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    broken = [link for link in re.findall(r"\]\(([^):#]+)[)#]", prose) if not (page.parent / link).exists()]
    if broken:
        sys.exit(f"{page} links to files that do not exist: {broken}")


def run_commands(page, when=None):
    for block in blocks_of(page):
        if "file" in block.options:
            with open(block.options["file"], "a") as file:
                file.write(block.text)
    for block in snippets(page, "console"):
        if block.options.get("when") == when:
            for command, wanted in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
                compare(f"{page}:{block.line}: {command}", wanted, output_of(["bash", "-o", "pipefail", "-c", command]))


def put_on_path(folder):
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


def check_page(arguments):
    page = arguments.page
    put_on_path(arguments.programs)
    printed = [text for block in snippets(page, "cpp") for text in re.findall(r"// Prints: (.*)", block.text)]
    compare(page, "...".join(["", *printed, ""]), output_of(["lodc_doc_examples", page.stem]))
    for block in snippets(page, "lodc"):
        Path(f"line_{block.line}.lodc").write_text(block.text)
        output_of(["lodc", "shapes", f"line_{block.line}.lodc"])
    run_commands(page)
    check_links(page)


def install(build):
    prefix = Path("prefix").resolve()
    output_of(["cmake", "--install", build, "--prefix", prefix])
    put_on_path(prefix / "bin")
    os.environ["LODC_PREFIX"] = str(prefix)


def publish(build):
    """Makes a repository of the working tree, so that changes not yet committed are tested too."""
    repository = Path("lodc.git").resolve()
    output_of(["git", "init", "--bare", "--initial-branch=main", repository])
    if build.is_relative_to(SOURCE):
        (repository / "info/exclude").write_text(f"/{build.relative_to(SOURCE)}/\n")
    git = ["git", f"--git-dir={repository}", f"--work-tree={SOURCE}", "-c", "user.name=test", "-c", "user.email="]
    output_of([*git, "add", "--all"], cwd=SOURCE)
    output_of([*git, "commit", "--no-gpg-sign", "--no-verify", "--message=The working tree"])
    os.environ["LODC_URL"] = f"file://{repository}"


def check_project(arguments):
    {"installed": install, "fetched": publish}[arguments.when](arguments.build)
    # With no optimisation, no debug information and one instruction set, it builds several times as fast.
    toolchain = Path("toolchain.cmake").resolve()
    flags = "-O0 -D_GLIBCXX_NO_ASSERTIONS -DHWY_COMPILE_ONLY_STATIC"
    toolchain.write_text(f'set(CMAKE_CXX_FLAGS_DEBUG "{flags}" CACHE STRING "")\n')
    os.environ.update(CMAKE_BUILD_TYPE="Debug", CMAKE_TOOLCHAIN_FILE=str(toolchain))
    os.mkdir("project")
    os.chdir("project")
    run_commands(arguments.page, arguments.when)


def absolute(path):
    return Path(path).resolve()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    cpp = commands.add_parser("cpp")
    cpp.add_argument("output", type=absolute)
    cpp.add_argument("pages", type=absolute, nargs="+")
    cpp.set_defaults(action=write_cpp)
    page = commands.add_parser("page")
    page.add_argument("page", type=absolute)
    page.add_argument("programs", type=absolute)
    page.set_defaults(action=check_page)
    project = commands.add_parser("project")
    project.add_argument("page", type=absolute)
    project.add_argument("when", choices=["installed", "fetched"])
    project.add_argument("build", type=absolute)
    project.set_defaults(action=check_project)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        arguments.action(arguments)


if __name__ == "__main__":
    main()
