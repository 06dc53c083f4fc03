"""Walk a paged JSON API, and visit each item's page: python json_api.py DEMO_URL"""

import sys

from rawspider import Request, Spider

for page in Spider(follow_links=False).crawl(sys.argv[1] + "api/items"):
    if item := page.context:
        print(f"{item['name']} costs {item['price']:.2f}; its page has {page.size} bytes")
        continue
    listing = page.json()
    for item in listing["items"]:
        page.follow(Request(item["url"], context=item))
    if listing["next"]:
        page.follow(Request(listing["next"], priority=1))
