"""Save the pictures of a catalogue under pictures/: python download_pictures.py DEMO_URL"""

import sys

from rawspider import Spider

finder = Spider(scope="prefix")
urls = {url for page in finder.crawl(sys.argv[1] + "catalogue/") for url in page.assets}
pictures = [url for url in urls if url.path.endswith(".png")]

saver = Spider(max_depth=0, save="pictures", on_save=lambda page: print(page.file))
saver.run(*pictures)
