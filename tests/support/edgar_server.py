"""EDGAR on loopback, serving a folder as it stood on a chosen day."""

import gzip
import json
import re
import threading
import time
from collections import deque
from datetime import date
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple

from tests.support.loopback import Loopback

NOT_FOUND = b'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>NoSuchKey</Code></Error>'
INDEX = """<html><body><table class="tableFile" summary="Document Format Files">
<tr><th>Seq</th><th>Description</th><th>Document</th><th>Type</th><th>Size</th></tr>
<tr><td>1</td><td>8-K</td><td><a href="/ix?doc={0}/cover.htm">cover.htm</a> iXBRL</td><td>8-K</td><td>1</td></tr>
<tr><td>2</td><td>Press release</td><td><a href="{0}/words.htm">words.htm</a></td><td>EX-99.1</td><td>1</td></tr>
</table></body></html>"""


class Fault(NamedTuple):
    """A reply in place of the real one. With no `body`, the real one is sent, or its first half if `cut`."""

    status: int = 200
    body: bytes | None = None
    headers: tuple[tuple[str, str], ...] = ()
    cut: bool = False
    """Close the connection half way through the body."""


class EdgarServer(Loopback):
    """Use as a context manager.

    `today` hides later filings and facts, and `facts_through` holds facts further back, as EDGAR's own lag does.
    The folder's releases are served behind index pages. `documents` maps any further path to its bytes.
    With `per_second`, a request over that rate gets a 429, and is counted in `refused`.
    """

    def __init__(self, folder: Path, today: date | None = None, *, per_second: int | None = None):
        self.folder = folder
        self.today = today
        self.facts_through: date | None = None
        self.documents: dict[str, bytes] = {}
        self.requests: list[str] = []
        self.user_agents: set[str] = set()
        self.refused = 0
        self._arrivals: deque[float] = deque(maxlen=per_second or 0)
        self._faults: dict[str, deque[Fault]] = {}
        self._bodies: dict[tuple, bytes] = {}
        self._lock = threading.Lock()

    def handler(self):
        return _Handler

    def fail(self, part: str, fault: Fault, times: int = 1):
        """Answer the next requests whose path contains `part` with `fault`."""
        with self._lock:
            self._faults.setdefault(part, deque()).extend([fault] * times)

    def mend(self):
        with self._lock:
            self._faults.clear()

    def count(self, part: str = "") -> int:
        return sum(part in path for path in self.requests)

    def reply(self, path: str, user_agent: str) -> Fault:
        with self._lock:
            self.requests.append(path)
            self.user_agents.add(user_agent)
            if self._is_over_rate():
                self.refused += 1
                return Fault(429, b"")
            fault = next((queue.popleft() for part, queue in self._faults.items() if queue and part in path), Fault())
        if fault.body is not None or fault.status != 200:
            return fault._replace(body=fault.body or b"")
        return self._served(path, fault)

    def _is_over_rate(self) -> bool:
        arrivals, moment = self._arrivals, time.monotonic()
        if arrivals and len(arrivals) == arrivals.maxlen and moment - arrivals[0] < 1:
            return True
        arrivals.append(moment)
        return False

    def _served(self, path: str, fault: Fault) -> Fault:
        if path in self.documents:
            return fault._replace(body=self.documents[path])
        if archived := self._archived(path):
            return fault._replace(body=archived)
        if (body := self._packed(path)) is None:
            return Fault(404, NOT_FOUND)
        return fault._replace(body=body, headers=(("Content-Encoding", "gzip"),))

    def _archived(self, path: str) -> bytes | None:
        """The index page or the exhibit of an Item 2.02 filing whose release is in the folder."""
        match = re.fullmatch(r"/Archives/edgar/data/(\d+)/(?:([\d-]+)-index\.html|(\d+)/words\.htm)", path)
        listing = match and self._packed(f"/submissions/CIK{int(match[1]):010d}.json")
        if not listing:
            return None
        recent = json.loads(gzip.decompress(listing))["filings"]["recent"]
        wanted = (match[2] or match[3]).replace("-", "")
        rows = zip(recent["accessionNumber"], recent["filingDate"], recent.get("items", ()), strict=False)
        days = [day for accession, day, items in rows if accession.replace("-", "") == wanted and "2.02" in items]
        companies = json.loads(gzip.decompress(self._packed("/files/company_tickers.json"))).values()
        tickers = [row["ticker"] for row in companies if row["cik_str"] == int(match[1])]
        files = [self.folder / "releases" / f"{ticker}-{day}.htm" for ticker in tickers for day in days]
        if not (file := next((file for file in files if file.is_file()), None)):
            return None
        return file.read_bytes() if match[3] else INDEX.format(f"/Archives/edgar/data/{match[1]}/{wanted}").encode()

    def _packed(self, path: str) -> bytes | None:
        relative = path.removeprefix("/files").removeprefix("/api/xbrl").lstrip("/")
        files = [self.folder / relative, self.folder / f"{relative}.gz"]
        file = next((file for file in files if ".." not in relative and file.is_file()), None)
        if file is None:
            return None
        key = (file, file.stat().st_mtime_ns, self.today, self.facts_through)
        if key not in self._bodies:
            data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            self._bodies[key] = gzip.compress(self._as_of_today(relative, data), compresslevel=1)
        return self._bodies[key]

    def _as_of_today(self, relative: str, data: bytes) -> bytes:
        if relative.startswith("companyfacts") and (last := self.facts_through or self.today):
            document = json.loads(data)
            for concepts in document["facts"].values():
                for units in (concept["units"] for concept in concepts.values()):
                    for unit, facts in units.items():
                        units[unit] = [fact for fact in facts if fact["filed"] <= str(last)]
        elif relative.startswith("submissions") and self.today:
            document = json.loads(data)
            columns = document["filings"]["recent"] if "filings" in document else document
            rows = [row for row, filed in enumerate(columns["filingDate"]) if filed <= str(self.today)]
            columns.update({name: [values[row] for row in rows] for name, values in columns.items()})
        else:
            return data
        return json.dumps(document).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        reply = self.server.service.reply(self.path, self.headers.get("User-Agent", ""))
        self.send_response(reply.status)
        for name, value in (*reply.headers, ("Content-Length", str(len(reply.body)))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: len(reply.body) // 2] if reply.cut else reply.body)
        self.close_connection = reply.cut

    def log_message(self, *_):
        pass
