"""Race rawspider against other crawlers: `python -m benchmarks --help`.

rows.py        what is measured: a server, a job, the contenders and the targets
contenders.py  the command line of each contender
programs/      the contenders that had to be written, and the stopwatch
race.py        runs a row, and checks that everyone fetched the same pages
targets.py     judges the medians
report.py      the results as JSON and as text; chart.py draws them

scale.py       stored, shared and wide crawls at full size: `python -m benchmarks.scale --help`
"""
