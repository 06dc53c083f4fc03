"""Those who watch the wire. Every event passes the one mask before any of them sees it."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from rawspider.messages import WireEvent
from rawspider.output import Output
from rawspider.output.sink import Sink, Target
from rawspider.spider.options import Options

if TYPE_CHECKING:
    from rawspider.spider.state import State


def is_watched(options: Options) -> bool:
    views = options.verbose, options.trace, options.warc, options.har, options.report
    return bool(options.on_wire or any(views))


class Watchers:
    def __init__(
        self,
        options: Options,
        closing: ExitStack,
        state: State | None,
        sink_for: Callable[..., Sink],
    ) -> None:
        from rawspider.output.mask import Mask

        self.outputs: list[Output] = []
        self._on_wire = options.on_wire
        self._views: list[Sink] = []  # Of a stored crawl, until its first event.
        self._mask = None if options.keep_secrets else Mask(name for name, _ in options.headers)

        def add(output: Output) -> None:
            closing.callback(output.close)
            self.outputs.append(output)

        def view(target: Target, otherwise: Callable[[Target], Sink] = Sink) -> Sink:
            if state is None:
                return otherwise(target)
            self._views.append(sink := state.view_for(target))
            return sink

        if options.verbose:
            from rawspider.output.verbose import Narrator

            add(Narrator(Sink(sys.stderr), options.verbose))
        if options.trace:
            from rawspider.output.trace import Trace

            add(Trace(view(options.trace, sink_for)))
        if options.warc and state:
            add(state.open_warc(options.warc))
        elif options.warc:
            from rawspider.output.warc import Warc

            add(Warc(sink_for(options.warc, binary=True)))
        if options.har:
            from rawspider.output.har import Har

            add(Har(view(options.har)))
        if options.report:
            from rawspider.output.report import Report

            add(Report(view(options.report), options.name))

    def tell(self, event: WireEvent) -> None:
        while self._views:
            self._views.pop().replace()
        for masked in self._mask.apply(event) if self._mask else (event,):
            for output in self.outputs:
                output.wire(masked)
            if self._on_wire:
                try:
                    self._on_wire(masked)
                except BaseException:
                    self._on_wire = None  # Or its next exception, as we close, would hide this one.
                    raise
