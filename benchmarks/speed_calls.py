"""Score, ScoreStream and ScoreBatch: beside the peers, and on each topology."""

from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks import mlserver_peer
from benchmarks import traffic as send
from benchmarks.peers import running_peer
from fraudline_cli.demo import running_gateway
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.lineup import read_lineup
from tests import services

OPEN_LOOP_RATE = 300


def compare_latency(title, runs):
    for name, seconds in (found := send.in_turns(runs, np.concatenate)).items():
        echoes = (
            f", {np.median(seconds) / np.median(found['echo']):.2f} echoes"
            if "echo" in runs
            else ""
        )
        print(f"{title}, {name}: {send.percentiles(seconds)} ms{echoes}", flush=True)


def compare_rates(title, runs, rounds=3):
    rates = send.in_turns(runs, np.median, rounds)
    print(f"{title}:", ", ".join(f"{name} {r:,.0f}/s" for name, r in rates.items()), flush=True)


def calls(traffic, trained):
    models = read_lineup(Workspace(trained)).models
    with ExitStack() as stack:
        ours, _ = stack.enter_context(running_gateway(stack.enter_context(send.copy_of(trained))))
        addresses = {name: stack.enter_context(running_peer(name)) for name in ("echo", "stock")}
        addresses |= dict.fromkeys(models, ours)
        stubs = {name: stack.enter_context(send.stub_for(at)) for name, at in addresses.items()}
        infer = stack.enter_context(mlserver_peer.running_mlserver())

        def scores(way, name, rows):
            return way(stubs[name].Score, traffic.requests(rows, name))

        for title, way, rows in (
            ("Score", send.one_by_one, 800),
            (f"Score at {OPEN_LOOP_RATE}/s", partial(send.open_loop, rate=OPEN_LOOP_RATE), 300),
        ):
            runs = {name: partial(scores, way, name, rows) for name in ("echo", *models)}
            runs["MLServer"] = partial(way, infer, [mlserver_peer.request(1)] * rows)
            if way is send.one_by_one:
                runs["stock"] = partial(scores, way, "stock", 150)
            compare_latency(title, runs)

        names = "echo", *models
        compare_rates("32 in flight", {n: partial(scores, send.in_flight, n, 1_500) for n in names})
        stream = {n: lambda n=n: send.streamed(stubs[n], traffic.take(2_500), n) for n in names}
        compare_rates("ScoreStream", stream)
        names, batches = ("stock", *models), [mlserver_peer.request(1_024)] * 8
        runs = {n: lambda n=n: send.batched(stubs[n], traffic.take(4_096), n) for n in names}
        runs["MLServer"] = lambda: 1_024 / np.mean(send.one_by_one(infer, batches))
        compare_rates("ScoreBatch of 1,024", runs)


def topology(traffic, trained):
    with ExitStack() as stack:
        homes = {
            n: stack.enter_context(send.copy_of(trained)) for n in ("embedded", "Triton", "Redis")
        }
        redis = stack.enter_context(services.Redis(homes["Redis"].parent / "redis"))
        before = redis.client.info("memory")["used_memory"]
        services.move_to_redis(homes["Redis"], redis.url)
        triton = stack.enter_context(services.Triton(homes["Triton"]))
        stubs = {}
        for name, home, flags in (
            ("embedded", homes["embedded"], ()),
            ("Triton", homes["Triton"], ("--triton", triton.address)),
            ("Redis", homes["Redis"], ()),
            ("Redis and Triton", homes["Redis"], ("--triton", triton.address)),
        ):
            address, _ = stack.enter_context(running_gateway(home, *flags))
            stubs[name] = stack.enter_context(send.stub_for(address))
            assert not stubs[name].Score(traffic.requests(1)[0]).fallback
        say_redis_sizes(redis, before)

        def each(run):
            return {name: partial(run, stub) for name, stub in stubs.items()}

        compare_latency("Score", each(lambda s: send.one_by_one(s.Score, traffic.requests(400))))
        compare_rates(
            "32 in flight", each(lambda s: send.in_flight(s.Score, traffic.requests(1_500)))
        )
        compare_rates("ScoreBatch of 1,024", each(lambda s: send.batched(s, traffic.take(4_096))))
        for title, way in (
            ("32 in flight", lambda stub: send.in_flight(stub.Score, traffic.requests(4_096))),
            ("ScoreBatch", lambda stub: send.batched(stub, traffic.take(4_096))),
        ):
            spent = -redis_seconds(redis)
            way(stubs["Redis"])
            spent += redis_seconds(redis)
            print(f"Redis's own CPU, {title}: {spent / 4_096 * 1e6:.0f} µs a transaction")
        say_redis_sizes(redis, before)


def redis_seconds(redis):
    used = redis.client.info("cpu")
    return used["used_cpu_sys"] + used["used_cpu_user"]


def say_redis_sizes(redis, before):
    client, sizes = redis.client, {}
    for table in ("cards", "card_profile", "merchants", "ids", "journal"):
        for key in client.keys(f"*}}:{table}"):
            rows = client.zcard(key) if table == "journal" else client.hlen(key)
            sizes[table] = client.memory_usage(key, samples=1_000) // rows
    used = (client.info("memory")["used_memory"] - before) / 1e6
    print(f"Redis holds {used:,.0f} MB. Bytes a row: {sizes}")
