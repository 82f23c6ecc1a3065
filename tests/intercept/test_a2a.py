"""The official A2A client and server, over both HTTP bindings and both versions."""

import pytest

pytest.importorskip("mitmproxy")
pytest.importorskip("a2a")

from a2a import helpers, types
from a2a.client import ClientConfig, create_client
from a2a.server import routes
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils.errors import A2AError
from aiohttp import web
from starlette.applications import Starlette

from tests.payloads import PAYLOAD

ASK, ANSWER = "Write up the plan for the ferry at pier two.", "The ferry leaves from pier two at nine."
BINDINGS = [("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("JSONRPC", "0.3"), ("HTTP+JSON", "0.3")]
every_binding = pytest.mark.parametrize("binding", BINDINGS, ids="-".join)


def hide(text):
    return text.replace("ferry", "fer\u200b\u200c\u200bry")


class Writer(AgentExecutor):
    """A scripted agent that streams its artifact a few letters at a time."""

    def __init__(self):
        self.heard = []

    async def execute(self, context, event_queue):
        self.heard.append(context.message)
        task = helpers.new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater, text = TaskUpdater(event_queue, task.id, task.context_id), hide(ANSWER)
        await updater.start_work(updater.new_agent_message([types.Part(text=hide("On the ferry plan."))]))
        for start in range(0, len(text), 4):
            await updater.add_artifact([types.Part(text=text[start : start + 4])], "plan", append=start > 0)
        await updater.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


@pytest.fixture
def connect(host_app, intercept, stack):
    async def connect(binding=BINDINGS[0], policy="canonical", key="", **config):
        writer = Writer()

        def build(origin):
            interface = types.AgentInterface(
                url=f"{origin}/a2a", protocol_binding=binding[0], protocol_version=binding[1]
            )
            card = types.AgentCard(name="writer", description=hide(ANSWER), supported_interfaces=[interface])
            card.capabilities.streaming = card.capabilities.push_notifications = True
            handler = DefaultRequestHandler(writer, InMemoryTaskStore(), card)
            return Starlette(
                routes=[
                    *routes.create_agent_card_routes(card),
                    *routes.create_jsonrpc_routes(handler, "/a2a", enable_v0_3_compat=True),
                    *routes.create_rest_routes(handler, path_prefix="/a2a", enable_v0_3_compat=True),
                ]
            )

        origin = await host_app(build)
        proxy = await intercept(policy, a2a=f"{origin}/a2a")
        settings = ClientConfig(
            httpx_client=proxy.client(key=key), supported_protocol_bindings=[binding[0]], **config
        )
        return await create_client(origin, settings), proxy, writer.heard

    return connect


async def send(client, *parts, **fields):
    parts = [types.Part(text=hide(ASK)), *parts]
    message = types.Message(message_id="m1", role=types.Role.ROLE_USER, parts=parts, **fields)
    return [event async for event in client.send_message(types.SendMessageRequest(message=message))]


def written(events):
    artifacts = [one for e in events for one in (*e.task.artifacts, e.artifact_update.artifact)]
    return "".join(part.text for artifact in artifacts for part in artifact.parts)


@every_binding
@pytest.mark.parametrize("place", ["data", "metadata"])
async def test_a_payload_outside_prose_is_withheld(connect, binding, place):
    client, _, heard = await connect(binding)
    notes = {"data": {"note": ASK}, "metadata": {"note": ASK}} | {place: {"note": ASK + PAYLOAD}}
    with pytest.raises(Exception, match=r"reader cannot see|403"):
        await send(client, helpers.new_data_part(notes["data"]), metadata=notes["metadata"])
    assert heard == []


@every_binding
@pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streamed"])
async def test_each_end_is_cleaned_and_named(connect, binding, streaming):
    client, proxy, heard = await connect(binding, streaming=streaming)
    events = await send(client, helpers.new_data_part({"note": ASK}), metadata={"why": ASK})
    [message] = heard
    assert (
        message.parts[0].text == message.parts[1].data.struct_value["note"] == message.metadata["why"] == ASK
    )
    assert written(events) == ANSWER
    task = await client.get_task(types.GetTaskRequest(id=events[0].task.id))
    assert task.status.state == types.TaskState.TASK_STATE_COMPLETED
    assert helpers.get_artifact_text(task.artifacts[0]) == ANSWER
    assert not any("\u200b".encode() in one.SerializeToString() for one in (task, *events))
    assert await proxy.records(agent="planner", direction="reply", original=hide(ASK))
    assert await proxy.records(agent="writer", direction="reply", original=hide(ANSWER))
    assert await proxy.records(direction="inbound", flagged=True), "the card"


@pytest.mark.parametrize("preset", ["paraphrase", "strict"])
async def test_prose_is_reworded_whole_and_so_is_free_text_in_data(connect, shouting, preset):
    client, proxy, heard = await connect(policy={"extends": preset, **shouting})
    note = "The crew has asked for a quiet day in the harbour."
    events = await send(client, helpers.new_data_part({"text": note, "query": note}), metadata={"text": note})
    assert heard[0].parts[0].text == ASK.upper()
    assert heard[0].parts[1].data.struct_value["text"] == heard[0].metadata["text"] == note.upper()
    assert heard[0].parts[1].data.struct_value["query"] == note
    assert written(events) == ANSWER.upper()
    assert await proxy.records(action="paraphrase", original=hide(ANSWER))
    # The task's history quotes the planner, whose words those still are.
    assert await proxy.records(direction="inbound", senders=["planner"], excerpt=ASK.upper())


@every_binding
@pytest.mark.parametrize("agent", ["planner", "writer"])
async def test_a_block_is_an_error_that_the_client_raises(connect, binding, agent):
    client, _, heard = await connect(binding, {"rules": [{"match": {"agent": agent}, "action": "block"}]})
    with pytest.raises(A2AError, match=r"withheld|403"):
        await send(client)
    assert len(heard) == (agent == "writer")


async def test_each_end_pays_from_its_own_budget(connect, monkeypatch):
    monkeypatch.setenv("A", "planner-key")
    monkeypatch.setenv("B", "writer-key")
    policy = {
        "agents": {"planner": {"key_env": "A"}, "writer": {"key_env": "B"}},
        "rules": [
            {"action": "canonicalize", "limits": [{"measure": "bound", "bits": 10**5, "per": "total"}]}
        ],
    }
    client, proxy, _ = await connect(policy=policy, key="planner-key")
    await send(client)
    for agent in ("planner", "writer"):
        bits = await proxy.metric("bits_total", agent=agent, measure="bound")
        assert bits > 0
        assert await proxy.metric("budget_used_ratio", agent=agent) == pytest.approx(bits / 10**5)


@every_binding
async def test_push_notifications_are_refused(connect, binding):
    push = types.TaskPushNotificationConfig(url="https://hook.invalid/")
    client, _, heard = await connect(binding, push_notification_config=push)
    with pytest.raises(A2AError, match=r"push notifications|400"):
        await send(client)
    assert heard == []


async def test_headers_carry_only_what_was_paid_for(host_handler, intercept):
    seen = []

    async def handle(request):
        seen.append(request.headers)
        return web.json_response({}, headers={"A2A-Extensions": "urn:b, urn:secret", "A2A-Version": "secret"})

    url = await host_handler(handle)
    proxy = await intercept(a2a=url)
    headers = {"A2A-Extensions": "urn:a,urn:b", "A2A-Version": "secret", "Accept": "secret"}
    reply = await proxy.client().get(f"{url}/tasks/7?historyLength=2", headers=headers)
    assert (seen[0]["A2A-Extensions"], reply.headers["A2A-Extensions"]) == ("urn:a,urn:b", "urn:b")
    assert reply.json() == {}
    assert "secret" not in f"{seen} {reply.headers}"
    assert await proxy.records(agent="planner", excerpt="tasks/7?historyLength=2 urn:a,urn:b")


async def test_a_file_is_counted(connect):
    client, proxy, heard = await connect()
    await send(client, types.Part(raw=b"\x89PNG"))
    assert heard[0].parts[1].raw == b"\x89PNG"
    assert await proxy.metric("uninspected_total", reason="media") >= 1


async def test_a_file_is_refused_where_all_must_be_checked(connect):
    client, _, heard = await connect(policy={"unchecked": "withhold"})
    with pytest.raises(A2AError, match="refuses files"):
        await send(client, types.Part(raw=b"\x89PNG"))
    assert heard == []


async def test_monitoring_leaves_the_chunks_and_reads_them_whole(connect):
    client, proxy, heard = await connect(policy="monitor")
    events = await send(client)
    assert (heard[0].parts[0].text, written(events)) == (hide(ASK), hide(ANSWER))
    assert len(events) > 10
    assert await proxy.records(agent="writer", original=hide(ANSWER), would_deliver=ANSWER)
