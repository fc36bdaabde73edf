"""A tool belongs to the persona that was given it."""

import asyncio
import functools
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest
import yaml

from perdure.api import Autonomy, InputError, MemoryPolicy, Persona
from tests.safety.shop import FORGETFUL, persona, results_in
from tests.support.command import Perdure
from tests.support.scripted_model import call


class Ledger:
    def __init__(self, customer):
        self.customer = customer

    def balance(self) -> str:
        return f"the balance of {self.customer}"


def closure(customer):
    def balance() -> str:
        return f"the balance of {customer}"

    return balance


def clerk(name, tool, **keys):
    return Persona(name=name, instructions="Work.", tools=[tool], memory=MemoryPolicy(**FORGETFUL), **keys)


def repeat_the_balance(asked):
    return call("balance") if asked.turn == 1 else results_in(asked)[0]


@pytest.mark.parametrize("make", [lambda customer: Ledger(customer).balance, closure], ids=["method", "closure"])
@pytest.mark.parametrize("names", [("north", "south"), ("clerk", "clerk")], ids=["two personas", "one name"])
async def test_each_run_calls_the_function_that_it_was_given(open_client, model, make, names):
    model.script = repeat_the_balance
    personas = [clerk(name, make(customer)) for name, customer in zip(names, ("north", "south"), strict=True)]
    async with open_client() as client:
        handles = await asyncio.gather(*(client.start(each, "Look.") for each in personas))
        outputs = [(await handle.result()).output for handle in handles]
    assert outputs == ["the balance of north", "the balance of south"]


async def test_a_paused_run_keeps_its_function_under_a_later_client(open_client, model):
    model.script = repeat_the_balance
    careful = {"autonomy": Autonomy(approve_tools=["tests.safety.test_tools:Ledger.balance"])}
    async with open_client() as client:
        north = await client.start(clerk("clerk", Ledger("north").balance, **careful), "Look.")
        assert (await north.result()).status == "paused"
    async with open_client() as client:
        await (await client.start(clerk("clerk", Ledger("south").balance, **careful), "Look.")).result()
        handle = await client.get(north.id)
        await handle.approve((await handle.inspect()).approvals[0].id)
        assert (await handle.result()).output == "the balance of north"


def test_two_functions_of_one_name_in_a_persona_are_refused():
    with pytest.raises(ValueError, match="two tools are named `balance`"):
        Persona(name="clerk", instructions="Work.", tools=[closure("north"), closure("south")])


BALANCE = """
import multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor

sys.path.insert(0, os.path.dirname(__file__) + "/lib")
import account

def holder():
    import customer
    return f"{customer.NAME} {account.NAME}"

def balance() -> str:
    return holder()

def balance_elsewhere() -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(holder).result()
"""


def furnish(folder):
    (folder / "lib").mkdir(parents=True)
    for module in ("customer.py", "lib/account.py"):
        (folder / module).write_text(f"NAME = {folder.name!r}\n")
    (folder / "tools.py").write_text(BALANCE)


@pytest.mark.slow
def test_a_folders_tool_can_use_a_pool_of_processes(tmp_path, cluster, model):
    furnish(tmp_path / "north")
    model.script = lambda asked: call("balance_elsewhere") if asked.turn == 1 else results_in(asked)[0]
    with closing(Perdure(tmp_path, PERDURE_TEMPORAL_ADDRESS=cluster)) as perdure:
        perdure.configure(**model.settings())
        perdure.apply(persona(tools=["tools:balance_elsewhere"], import_paths=["north"], memory=FORGETFUL))
        assert perdure.json("run", "clerk", "Look.")[0]["output"] == "north north"


def test_two_teams_folders_may_hold_modules_of_the_same_names(shop, perdure):
    for team in ("north", "south"):
        folder = perdure.folder / team
        furnish(folder)
        listener = {"kind": "agent", "name": "desk", "pipeline": ["clerk"], "triggers": [{"event": "ask"}]}
        (folder / "clerk.yaml").write_text(yaml.safe_dump_all([persona(tools=["tools:balance"]), listener]))
        perdure.run("apply", folder, "--team", team)
        perdure.run("events", "send", "ask", "--team", team)
    shop.model.script = repeat_the_balance
    with shop.up():
        shop.wait_for_runs("completed", "completed")
    assert {each["team"]: each["output"] for each in perdure.json("runs", "list")} == {
        "north": "north north",
        "south": "south south",
    }


def test_another_process_never_lends_a_run_some_other_customers_method(shop, perdure):
    (perdure.folder / "program.py").write_text(
        textwrap.dedent("""
        import asyncio, sys
        from perdure.api import Autonomy, Persona, connect

        class Ledger:
            def __init__(self, customer):
                self.customer = customer

            def balance(self) -> str:
                return self.customer

        async def main(customer, run_id=None):
            careful = Autonomy(approve_tools=["balance"])
            clerk = Persona(name="clerk", instructions="Work.", tools=[Ledger(customer).balance], autonomy=careful)
            async with connect() as client:
                handle = await client.get(run_id) if run_id else await client.start(clerk, "Look.")
                if run_id:
                    await handle.resume()
                result = await handle.result()
                print(result.run_id, result.status, result.output)

        if __name__ == "__main__":
            asyncio.run(main(*sys.argv[1:]))
        """)
    )

    def program(*words):
        command = [sys.executable, perdure.folder / "program.py", *words]
        return subprocess.check_output(command, env=perdure.environment, text=True).split()

    shop.model.script = repeat_the_balance
    run_id, *_ = program("north")
    [elsewhere] = perdure.json("approvals", "approve", shop.approval()["id"])
    assert (elsewhere["status"], "Run that program again" in elsewhere["reason"]) == ("failed", True)
    assert program("south", run_id)[1:] == ["failed", "None"]
    assert program("north", run_id)[1:] == ["completed", "north"]


def test_the_error_for_a_partial_does_not_show_what_is_bound():
    def fetch(key: str, url: str) -> str:
        return url

    secret = "sk-" + "bound-in-the-partial"
    with pytest.raises(InputError, match="`partial` cannot be a tool") as refused:
        clerk("clerk", functools.partial(fetch, key=secret))
    assert secret not in str(refused.value)
