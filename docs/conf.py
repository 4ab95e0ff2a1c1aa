"""The site: `make docs` builds it into build/site. It runs the course and the gallery."""

import inspect
import re
import shutil
from pathlib import Path

import wellposed as wp

DOCS = Path(__file__).parent
ROOT = DOCS.parent
COURSE = ROOT / "wellposed/teaching/course"
MODULES = [wp, wp.plots, wp.problems, wp.landscapes, wp.models.lme, wp.models.lcc, wp.models.images]
# Members that the package's own modules call on each other, and scikit-learn's routing.
INTERNAL = re.compile(
    r"set_\w+_request|from_saved|saved_state|coder_for|first_anchors|fit_dataset|rows_per_job"
    r"|encode_block|check_size|decide|at_passes|checked|drawing|keep|on_grid|agreement_text|probe"
    r"|terrain|sampler|undercut|checked_basins|measured|with_passes|examined|check_boxes|movers"
    r"|own|edit|kind_of|allow|own_limit|capped|spent|begin|finish|halted|attempt|total_time_left"
    r"|show|last_point"
)

project, release = "wellposed", wp.__version__
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["gallery", "built/gallery/*.ipynb", "built/course/solutions"]
html_theme, html_title = "furo", f"wellposed {release}"
html_static_path, html_css_files = ["static"], ["tables.css"]
html_show_copyright = html_copy_source = False
suppress_warnings = ["config.cache"]

default_role = "code"
autodoc_typehints, autodoc_member_order, napoleon_use_ivar = "none", "bysource", True
autosummary_generate = False
myst_enable_extensions, myst_heading_anchors = ["amsmath", "dollarmath"], 3
nb_execution_mode, nb_execution_raise_on_error, nb_execution_timeout = "force", True, 300
nb_output_stderr = "remove"  # progress bars
sphinx_gallery_conf = {
    "examples_dirs": "gallery",
    "gallery_dirs": "built/gallery",
    "filename_pattern": ".",
    "within_subsection_order": "FileNameSortKey",
    "ignore_repr_types": "matplotlib|list|NoneType",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}


def write_pages(app):
    """Copy the lessons in, and write a page of the reference for each public name."""
    for folder in ("course", "reference"):
        shutil.rmtree(DOCS / "built" / folder, ignore_errors=True)
    shutil.copytree(
        COURSE, DOCS / "built/course", ignore=shutil.ignore_patterns("*.py", "__*", ".*")
    )
    (folder := DOCS / "built/reference").mkdir()
    index, seen = ["Reference\n========="], []
    for module in MODULES:
        items = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        items = {name: item for name, item in items.items() if callable(item) and item not in seen}
        seen += items.values()
        title = module.__name__.replace("wellposed", "wp")
        index += [f"{title}\n{'-' * len(title)}", f".. currentmodule:: {module.__name__}"]
        index += [".. autosummary::\n   :nosignatures:", "\n".join(f"   {name}" for name in items)]
        index += [
            ".. toctree::\n   :hidden:",
            "\n".join(f"   {name} <{title}.{name}>" for name in items),
        ]
        for name, item in items.items():
            kind, options = "function", ""
            if inspect.isclass(item):
                bases = (b for b in item.__mro__ if not b.__module__.startswith("wellposed"))
                kind = "class"
                skipped = ", ".join(base.__name__ for base in bases)
                options = f"   :members:\n   :inherited-members: {skipped}\n"
            heading = f"{title}.{name}"
            page = f"{heading}\n{'=' * len(heading)}\n\n"
            page += f".. auto{kind}:: {module.__name__}.{name}\n{options}"
            (folder / f"{heading}.rst").write_text(page, encoding="utf-8")
    (folder / "index.rst").write_text("\n\n".join(index) + "\n", encoding="utf-8")


def relink(app, name, source):
    """The pages link to files of the checkout, which the site has under other names."""
    lessons = re.escape(COURSE.relative_to(ROOT).as_posix())
    if name == "index":
        readme = (ROOT / "README.md").read_text(encoding="utf-8")
        readme = readme.replace("](docs/gallery)", "](built/gallery/index.rst)")
        readme = readme.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")
        source[0] = re.sub(rf"\]\({lessons}/?\)", "](course.md)", readme) + source[0]
    elif name == "changelog":
        source[0] = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    source[0] = re.sub(rf"\]\(\.\./{lessons}/(?=\d)", "](built/course/", source[0])
    source[0] = re.sub(rf"\]\(\.\./{lessons}[^)]*\)", "](course.md)", source[0])


def keep_bars(app, what, name, item, options, lines):
    """In a docstring, |x| is an absolute value."""
    bar = re.compile(r"(`.*?`)|(?<![^\s(])\|")  # one that opens, outside code
    lines[:] = (x if ">>>" in x else bar.sub(lambda found: found[1] or r"\|", x) for x in lines)


def is_internal(app, what, name, item, skip, options):
    return skip or (what == "class" and bool(INTERNAL.fullmatch(name)))


def setup(app):
    app.connect("autodoc-process-docstring", keep_bars)
    app.connect("autodoc-skip-member", is_internal)
    app.connect("builder-inited", write_pages)
    app.connect("source-read", relink)
