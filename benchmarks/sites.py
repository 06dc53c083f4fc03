"""What is served: real documentation sites from Debian's packages, and a sample for quick runs."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.tools import NotInstalled


@dataclass(frozen=True)
class Site:
    """A folder of pages, and the target at which a crawl of it starts."""

    name: str
    path: Path
    start: str = "/index.html"

    def folder(self) -> Path:
        if not self.path.is_dir():
            raise NotInstalled(self.name, f"apt-get install {self.name}")
        return self.path


POSTGRESQL = Site("postgresql-doc-15", Path("/usr/share/doc/postgresql-doc-15/html"))
PYTHON = Site("python3.11-doc", Path("/usr/share/doc/python3.11-doc/html"))
OPENJDK = Site("openjdk-17-doc", Path("/usr/share/doc/openjdk-17-doc/api"))

# One case of each rule that the contenders must share. They fetch nothing named "never".
SAMPLE = {
    "robots.txt": "User-agent: other\nDisallow: /\n\nUser-agent: *\nDisallow: /private/\n",
    "index.html": """<!doctype html><title>Sample</title>
        <link rel="stylesheet" href="never.css"><script src="never.js"></script>
        <img src="never.svg"> <!-- <a href="never.html"> --> <a href="#top">top</a>
        <a href="never.PNG">image</a> <a href="never.zip">archive</a> <a href="notes.txt">text</a>
        <a href="private/never.html">robots.txt</a> <a href="mailto:never@localhost">mail</a>
        <a href="missing.html">404</a> <a href="folder">redirect</a> <a href="frames.html">set</a>
        <A HREF='chapter/0.html#part'>one</A> <a href="chapter/1.html?a=1">query</a>
        <map name="m"><area href="area.html"></map> <iframe src="iframe.html"></iframe>""",
    "notes.txt": '<a href="never.html">',
    **dict.fromkeys(["private/never.html", "never.PNG", "never.zip"], ""),
    "folder/index.html": '<base href="/chapter/"><a href="based.html">base</a>',
    "frames.html": '<frameset><frame src="frame.html"></frameset>',
    **dict.fromkeys(["area.html", "iframe.html", "frame.html", "chapter/based.html"], "<p>End"),
    **{
        f"chapter/{n}.html": f'<a href="../index.html">up</a><a href="{(2 * n + 1) % 31}.html">'
        f'left</a><a href="/chapter/{(2 * n + 2) % 31}.html">right</a>'
        for n in range(31)
    },
}


def write_sample(folder: Path) -> Site:
    for name, text in SAMPLE.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Site("the sample site", folder)
