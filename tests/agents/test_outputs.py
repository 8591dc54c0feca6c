"""What a run gives as its output fits its type, and has no asterisks in place of a secret."""

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from highway_engine import Agent, workflow
from highway_engine.core.errors import EngineError
from highway_engine.core.registry import Registry
from highway_engine.testing import LocalEngine, ScriptedModel

registry = Registry()


class Pairs(BaseModel):
    shoes: int

    @field_validator("shoes")
    @classmethod
    def even(cls, shoes):
        if shoes % 2:
            raise ValueError("it must be even")
        return shoes


class Login(BaseModel):
    password: SecretStr


class Account(BaseModel):
    name: str
    password: SecretStr = Field(exclude=True)


counter = Agent("counter", "Count.", output=Pairs, model="openai/gpt-4o", registry=registry)


@workflow(registry=registry)
async def count(ctx):
    return (await counter.ask(ctx, "How many?")).shoes


@workflow(registry=registry)
async def declared(ctx) -> Login:
    raise AssertionError("It must not run.")


@workflow(registry=registry)
async def undeclared(ctx):
    return [Login(password="hunter2")]


@workflow(registry=registry)
async def variable(ctx):
    ctx.set_variable("login", Login(password="hunter2"))


@workflow(registry=registry)
async def excluded(ctx) -> Account:
    return Account(name="Ada", password="hunter2")


@pytest.fixture(scope="module")
def model():
    return ScriptedModel()


@pytest.fixture(scope="module")
def result_of(model):
    with LocalEngine(registry=registry, model=model) as engine:
        yield lambda name: engine.result(engine.client.submit(name)["workflow_run_id"])


def test_an_output_that_a_validator_rejects_goes_back_to_the_model(model, result_of):
    model.script("Some.", {"shoes": 3}, {"shoes": 4})
    assert result_of("count") == 4
    assert "it must be even" in model.requests[-1].last["content"]
    model.script("Some.", *[{"shoes": 3}] * 3)
    with pytest.raises(EngineError, match=r"3 times.*even"):
        result_of("count")


@pytest.mark.parametrize("name", ["declared", "undeclared", "variable"])
def test_a_secret_is_refused(result_of, name):
    with pytest.raises(EngineError, match="holds a secret"):
        result_of(name)


def test_a_secret_that_its_model_excludes_is_left_out(result_of):
    assert result_of("excluded") == {"name": "Ada"}
