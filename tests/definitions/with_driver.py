"""A user's script for the `highway` package. It keeps a database in the current folder."""

import os
from datetime import timedelta
from functools import partialmethod

from highway import Driver
from highway.runner import HighwayRunner

# The driver has no setting for this, and waits 5 s.
HighwayRunner.__init__ = partialmethod(HighwayRunner.__init__, poll_interval=0.1)
ENDPOINT = os.environ["HIGHWAY_API_ENDPOINT"]

driver = Driver(endpoint=ENDPOINT)


@driver.task(py=True)
def Numbers():
    return {"all": [1, 2, 3], "sum": 6}


@driver.foreach(items="{{Numbers_result.all}}", depends=["Numbers"])
def double():
    return int("{{current_item}}") * 2


@driver.emit(event="doubled", payload={"sum": "{{Numbers_result.sum}}"}, depends=["double"])
def announce():
    pass


@driver.wait_for(event="doubled")
def hear():
    pass


@driver.task(http=True, depends=["hear"], retries=2, delay=timedelta(seconds=1))
def post():
    doubled = [f"{{{{double_result[{index}].result}}}}" for index in range(3)]
    body = {"sum": "{{hear_result.sum}}", "doubled": doubled}
    return {"url": os.environ["SERVICE"], "method": "POST", "json": body}


@driver.task(shell=True, depends=["post"])
def greet():
    return "echo {{inputs.name}} {{post_result.body.sum}}"


result = driver.run(inputs={"name": "Ada"}, timeout=60)
print(result.status)
print(result.tasks["highway_task"].result["stdout"])

failing = Driver(endpoint=ENDPOINT)


@failing.task(shell=True)
def stumble():
    return "exit 3"


print(failing.run(timeout=60).status)
