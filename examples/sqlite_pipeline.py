"""Put the title and text of each page into pages.db: python sqlite_pipeline.py URL"""

import sqlite3
import sys
from contextlib import closing

from rawspider import Page, Skip, Spider


def only_html(page: Page) -> None:
    if page.status != 200 or page.content_type != "text/html":
        raise Skip


def extract(page: Page) -> None:
    titles = page.select("title")
    page.fields.update(title=titles[0].text if titles else None, text=page.visible_text)


def store(page: Page) -> None:
    row = {"url": page.url, **page.fields}
    database.execute("INSERT OR REPLACE INTO pages VALUES (:url, :title, :text)", row)


with closing(sqlite3.connect("pages.db")) as database, database:
    database.execute("CREATE TABLE IF NOT EXISTS pages (url PRIMARY KEY, title, text)")
    Spider(pipeline=[only_html, extract, store]).run(sys.argv[1])
