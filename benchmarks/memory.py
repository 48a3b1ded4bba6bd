"""How quickly the facts for a request are found among 10,000, the first time in a process and later."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jace.agent_core.features.memory.briefing import Briefing
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.load import load

NEEDLE = "The payment gateway rejects refunds after ninety days"
REQUESTS = (
    "Why does the payment gateway reject this refund?",
    "Which port and queue does the billing service use in staging?",
    "订单服务的数据库连接超时了，怎么处理？",
    "".join(f"ERROR service billing-{number} lost queue {number * 7} on port {number}\n" for number in range(300)),
)


def measure() -> dict[str, float]:
    """In milliseconds. The first includes importing SQLite and the stemmer."""
    from jace.agent_core.features.memory.facts import Facts

    pick = random.Random(0).choice
    names, places = ("billing", "search", "orders", "mail", "login"), ("staging", "production", "testing")
    facts = [f"The {pick(names)} service in {pick(places)} uses port {n} and queue {n % 97}" for n in range(5000)]
    facts += [f"{pick(('订单', '搜索', '登录'))}服务的第{n}个数据库连接在{n % 60}秒后超时" for n in range(4999)]
    with tempfile.TemporaryDirectory() as home:
        Facts(_config(home)).stores["project"].add([NEEDLE, *facts])
        command = [sys.executable, __file__, home]
        runs = [list(map(float, subprocess.check_output(command).split())) for _ in range(5)]
    first, *later = (statistics.median(times) for times in zip(*runs, strict=True))
    return {"first retrieval": first, "slowest later retrieval": max(later)}


def _config(home: str) -> Config:
    return load(Origin(Path(home), {"HOME": home}))


def _time_requests(home: str) -> None:
    briefing, found = Briefing(_config(home), None), []
    for request in (REQUESTS[0], *REQUESTS):
        started = time.perf_counter()
        found.append(briefing.facts(request, "", []))
        print((time.perf_counter() - started) * 1000)
    assert NEEDLE in found[0][0]


if __name__ == "__main__":
    if sys.argv[1:]:
        _time_requests(sys.argv[1])
    else:
        for label, value in measure().items():
            print(f"{label}: {value:.1f} ms")
