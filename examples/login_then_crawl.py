"""Log in through a form, then crawl what members see: python login_then_crawl.py DEMO_URL"""

import sys

from rawspider import Spider

with Spider(scope="prefix") as spider:
    form = spider.get(sys.argv[1] + "login").forms[0]
    # The form's hidden token goes along, and so does the cookie that came with it.
    home = spider.get(form.request({"user": "demo", "password": "spider"}))
    if not home.ok:
        sys.exit(f"could not log in: {home.error or home.status}")
    for page in spider.crawl(home.url):
        print(page.url.path, "-", page.select("h1")[0].text)
