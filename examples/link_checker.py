"""List a site's broken links, outside ones included: python link_checker.py URL"""

import sys

from rawspider import Spider

spider = Spider(check=True)
spider.run(sys.argv[1])
for link in spider.summary.broken:
    print(f"{link.url}: {link.cause} (on {link.referrer})")
sys.exit(1 if spider.summary.broken else 0)
