"""Scrape a paged catalogue into teas.csv: python scrape_to_csv.py DEMO_URL"""

import sys

from rawspider import Spider

spider = Spider(
    follow_links=False,
    each=".item",
    fields={"tea": ".name", "price": ".price", "picture": "img@src"},
    output="teas.csv",
)
for page in spider.crawl(sys.argv[1] + "catalogue/"):
    for link in page.select("a[rel=next]"):
        page.follow(link["href"])
